"""The SDK's private state changes between releases, so one module holds all access to it."""

import ast
import re
from pathlib import Path

import pytest

import otel_attribution

PACKAGE = Path(otel_attribution.__file__).parent
PRIVATE = re.compile(r"_[A-Za-z][\w.]*")
# Those of named tuples and enums, suffixes, and our own.
ALLOWED = """_replace _value_ _EVENT _ENDPOINT _EXPORTER
    _is_shut_down _check_provider _provider _drift _start_at_zero _grow _repeats
    _steps _Key""".split()


def private_uses(source):
    """Private names that are imported from OpenTelemetry, read from an object, or in a string."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module=str(module)) if module.startswith("opentelemetry"):
                names = [*module.split("."), *(alias.name for alias in node.names)]
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                names = []
            case ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                names = [name]
            case _:
                names = []
        yield from filter(PRIVATE.fullmatch, names)


@pytest.mark.parametrize(
    "source", ["span._name", "getattr(span, '_name')", "from opentelemetry.context import _name"]
)
def test_each_kind_of_private_access_is_found(source):
    assert list(private_uses(source)) == ["_name"]


def test_only_one_module_reads_the_sdks_private_state():
    found = {
        (path.name, name)
        for path in PACKAGE.rglob("*.py")
        if re.search(r"^from opentelemetry|_internal\.sdk", source := path.read_text("utf-8"), re.M)
        or path.relative_to(PACKAGE).parts[0] in ("processors", "exporters", "integrations")
        if path != PACKAGE / "_internal" / "sdk.py"
        for name in set(private_uses(source)) - set(ALLOWED)
    }
    assert not found
