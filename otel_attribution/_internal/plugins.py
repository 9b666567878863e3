"""Import the user's modules that register signals and dialects."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import one_line

PLUGINS_VARIABLE = "OTEL_ATTRIBUTION_PLUGINS"
ENTRY_POINT_GROUP = "otel_attribution.plugins"

_loaded: set[str] = set()


def load_plugins(names: Iterable[str] = ()) -> None:
    """Load each once: the installed ones, and these modules or files, or else the variable's."""
    for entry in _installed():
        _load(entry.value, partial(_call_entry_point, entry))
    names = list(names) or os.environ.get(PLUGINS_VARIABLE, "").split(",")
    for name in filter(None, map(str.strip, names)):
        if name.endswith(".py"):
            path = str(Path(name).expanduser().absolute())
            _load(path, partial(_run_file, path))
        else:
            _load(name, partial(import_module, name))


@cache
def _installed() -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=ENTRY_POINT_GROUP))


def _call_entry_point(entry: EntryPoint) -> None:
    if callable(target := entry.load()):
        target()


def _run_file(path: str) -> None:
    # Under a name of its own, so that a file such as `signal.py` hides no other module.
    spec = spec_from_file_location(f"otel_attribution_plugin_{len(_loaded)}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)


def _load(name: str, load: Callable[[], object]) -> None:
    if name in _loaded:
        return
    _loaded.add(name)  # First, because a plugin may itself create a processor.
    try:
        load()
    except Exception as error:
        _loaded.discard(name)
        is_absent = isinstance(error, ModuleNotFoundError | FileNotFoundError)
        hint = "name an installed module, or a .py file" if is_absent else "fix it, or remove it"
        problem = one_line(f"{type(error).__name__}: {error}", 300)
        raise AttributionError(f"cannot load the plugin {name}: {problem}; {hint}") from error
