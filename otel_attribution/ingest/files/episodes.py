"""Read episode files: one JSON object a line, an array of them, or one indented object."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from otel_attribution._internal.errors import AttributionError, first_problem
from otel_attribution.ingest.files import json_stream
from otel_attribution.otlp.fields import Warn
from otel_attribution.schemas.episode import EPISODE_VERSION, Episode

_MAX_WARNINGS = 10
_FOREIGN = "not an episode"
_CURE = "if it holds traces, run: otel-attribution episodes PATH | otel-attribution cluster -"


class _NoEpisodes(AttributionError):
    pass


def read_episodes(path: Path, warn: Warn) -> Iterator[Episode]:
    """The episodes in a file, a folder or "-". A damaged line costs a warning and only itself."""
    if str(path) == json_stream.STDIN or not path.is_dir():
        yield from _read_file(path, warn)
        return
    for file in sorted(path.rglob("*")):
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(path).parts):
            try:
                yield from _read_file(file, warn)
            except _NoEpisodes as error:
                warn(f"skipped {error}")


def _read_file(path: Path, warn: Warn) -> Iterator[Episode]:
    name = json_stream.display_name(path)
    problems: list[str] = []
    found = unlisted = 0
    for line, item in _items(path, name, warn):
        if isinstance(item, Episode):
            found += 1
            yield item
        elif len(problems) < _MAX_WARNINGS:
            problems.append(f"{name} line {line}: {item}")
        elif not found and item == _FOREIGN:
            break  # No need to parse a gigabyte of traces to its end.
        else:
            unlisted += 1
    # A writer that was killed in its first line leaves an episode file all the same.
    if not found and (odd := [problem for problem in problems if "cut off" not in problem]):
        raise _NoEpisodes(f"{odd[0]}; {_CURE}")
    for problem in problems:
        warn(f"{problem}; the rest was read")
    if unlisted:
        warn(f"{name}: {unlisted} more problems were passed over")


def _items(path: Path, name: str, warn: Warn) -> Iterator[tuple[int, Episode | str]]:
    """By line, an episode or what is wrong."""

    def warn_of_file(problem: str) -> None:
        warn(f"{name}: {problem}")

    try:
        source = json_stream.open_source(path, warn_of_file)
        if source.encoding is None:
            yield 1, "not JSON"
            return
        for item in json_stream.json_documents(source, warn_of_file):
            if isinstance(item, json_stream.Damage):
                yield item.line, item.problem
            else:
                entries = item.value if isinstance(item.value, list) else [item.value]
                yield from ((item.line, _episode(entry)) for entry in entries)
    except AttributionError as error:
        raise AttributionError(f"{name}: {error}") from None


def _episode(entry: Any) -> Episode | str:
    if not isinstance(entry, dict) or "episode_id" not in entry:
        return _FOREIGN
    if (version := str(entry.get("version"))).isdecimal():
        if int(version) > EPISODE_VERSION:
            raise AttributionError(
                f"episode version {version} is newer than {EPISODE_VERSION}; "
                "upgrade otel-attribution"
            )
        entry["version"] = int(version)
    try:
        return Episode.model_validate(entry)
    except ValidationError as error:
        return first_problem(error)
