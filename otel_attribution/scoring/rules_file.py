"""Read a rules file. See docs/guides/rules.md."""

import json
import os
import re
import tomllib
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from otel_attribution._internal.errors import InputError
from otel_attribution.ingest.values import as_name
from otel_attribution.schemas.rules import NO_RULES, DeclaredKind, Mute, Rules, matches
from otel_attribution.scoring.feature_table import feature_table

RULES_VARIABLE = "OTEL_ATTRIBUTION_RULES"

_MAX_BYTES = 2**20
_KINDS: tuple[DeclaredKind, ...] = get_args(DeclaredKind)
_MUTE_KEYS = ("signal", "agent", "tool")
_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)


def load_rules(path: str | os.PathLike[str] | None = None) -> Rules:
    """Without a path, the file that the variable names, if any. Register signals first."""
    path = path or os.environ.get(RULES_VARIABLE, "").strip()
    if not path:
        return NO_RULES
    try:
        return _rules(_document(Path(path).expanduser()))
    except InputError as error:
        raise error.at(str(path)) from None


def _document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise InputError("is over 1 MiB", "give a rules file, in TOML")
        return tomllib.loads(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise InputError(str(error.strerror), f"check the path, or {RULES_VARIABLE}") from None
    except UnicodeError:
        raise InputError("is not Unicode text", "save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"is not valid TOML: {error}", 'write names in "straight quotes"'
        ) from None


def _rules(document: dict[str, Any]) -> Rules:
    _check_keys(document, ("mute", "tools"), "")
    mutes, tools = document.get("mute", []), document.get("tools", {})
    mutes = [mutes] if isinstance(mutes, dict) else mutes  # One rule, under [mute].
    if not isinstance(mutes, list) or not all(isinstance(mute, dict) for mute in mutes):
        raise InputError("mute: is not a list of tables", "begin each rule with a line [[mute]]")
    if not isinstance(tools, dict):
        raise InputError("tools: is not a table", 'under a line [tools], write NAME = "read"')
    return Rules(
        tuple(_mute(mute, f"mute[{number}]") for number, mute in enumerate(mutes, 1)),
        {_name(tool): _kind(tool, kind) for tool, kind in tools.items()},
    )


def _mute(table: dict[str, Any], place: str) -> Mute:
    _check_keys(table, _MUTE_KEYS, f"{place}.")
    if "signal" not in table:
        raise InputError(f"{place}.signal: is missing", 'name one, or write "*" for all')
    signals, agents, tools = (_names(table.get(key), f"{place}.{key}") for key in _MUTE_KEYS)
    known = feature_table().features
    for signal in signals:
        if not any(matches(name, [signal]) for name in known):
            hint = "see docs/concepts/scoring.md, and register your own before the rules are read"
            problem = f"{place}.signal: no signal is named {signal!r}"
            raise InputError(problem, _suggestion(signal, known) or hint)
    return Mute(signals, agents, tools)


def _names(value: Any, place: str) -> tuple[str, ...]:
    if value is None:
        return ()
    names = value if isinstance(value, list) else [value]
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f"{place}: is not a name", 'write "NAME", or a list of them')
    return tuple(map(_name, names))


def _name(name: str) -> str:
    """As steps have it, which is without any id."""
    return as_name(name) or name


def _kind(tool: str, value: Any) -> DeclaredKind:
    place = "tools." + (tool if _BARE_KEY.fullmatch(tool) else json.dumps(tool))
    if isinstance(value, dict):
        hint = 'write NAME = "read", with quotes around a name that holds a dot'
        raise InputError(f"{place}: is a table", hint)
    for kind in _KINDS:
        if isinstance(value, str) and value.strip().lower() == kind:
            return kind
    problem = f"{place}: {value!r:.60} is not a kind of tool"
    raise InputError(problem, 'write NAME = "read", "write" or "poll"')


def _check_keys(table: dict[str, Any], known: tuple[str, ...], prefix: str) -> None:
    for key in table:
        if key not in known:
            hint = _suggestion(key, known) or f"the keys here are {', '.join(known)}"
            raise InputError(f"{prefix}{key}: is not a known key", hint)


def _suggestion(word: str, known: Collection[str]) -> str | None:
    close = get_close_matches(word.lower(), known, 1)
    return f"did you mean {close[0]}?" if close else None
