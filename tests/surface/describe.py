"""The public surface of the installed package, as one flat table of facts.

`release.json` is this module's output for the latest release. Write it again only when releasing:

    python -m tests.surface.describe > tests/surface/release.json
"""

import ast
import dataclasses
import inspect
import json
import re
import tomllib
from contextlib import closing
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from click.testing import CliRunner
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_attribution
from otel_attribution.cli.main import main
from otel_attribution.demo.app import new_provider, play
from otel_attribution.demo.script import FAULTS, HEALTHY
from otel_attribution.schemas.json_schemas import schema_files
from otel_attribution.schemas.settings import Settings
from tests.gateway.harness import Backend, Gateway

PACKAGE = Path(otel_attribution.__file__).parent
STORED = Path(__file__).parents[1] / "formats"
REQUIRED = "required"
COUNTS_BY_VALUE = ("failure_modes", "suspected_causes", "places")  # Their keys are data.
DOCUMENTED_MODULES = (
    "otel_attribution.demo.record",
    "otel_attribution.schemas.json_schemas",
    "otel_attribution.training.default",
    "otel_attribution.training.default_graph",
    "otel_attribution.training.token_table",
)


def python_api():
    yield from _signature("demo.app.play", play)
    for name in otel_attribution.__all__:
        export = getattr(otel_attribution, name)
        yield name, "class" if inspect.isclass(export) else "function"
        if not inspect.isclass(export):
            yield from _signature(name, export)
            continue
        for base in export.__mro__[1:]:
            if not base.__module__.startswith("otel_attribution"):
                yield f"{name} extends {base.__name__}", True
        for member, function in inspect.getmembers(export, inspect.isfunction):
            is_ours = function.__module__.startswith("otel_attribution")
            if member == "__init__" or (is_ours and not member.startswith("_")):
                yield from _signature(f"{name}.{member}", function)
        for field in dataclasses.fields(export) if dataclasses.is_dataclass(export) else ():
            yield f"{name}.{field.name}", "field"


def _signature(name, function):
    yield f"{name}()", True
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            yield f"{name}() takes {argument.kind.description}", True
            continue
        has_default = argument.default is not argument.empty
        yield f"{name}() {argument.name}", repr(argument.default) if has_default else REQUIRED
        if argument.kind is not argument.KEYWORD_ONLY:
            yield f"{name}() {argument.name} position", position


def commands(command=main, path="otel-attribution"):
    context = click.Context(command)
    yield path, True
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    for param in command.params:
        info = param.to_info_dict()
        is_argument = param in arguments
        flags = [f"#{arguments.index(param)}"] if is_argument else param.opts + param.secondary_opts
        for name in (f"{path} {flag}" for flag in flags):
            yield name, REQUIRED if param.required else str(info["default"] or None)
            yield f"{name} takes a value", not info.get("is_flag")
            if param.multiple or param.nargs == -1:
                yield f"{name} repeats", True
            for choice in info["type"].get("choices", ()):
                yield f"{name} {choice}", True
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(context, name), f"{path} {name}")


def settings():
    defaults = Settings.resolve({}, {})
    for name in Settings.model_fields:
        default = getattr(defaults, name)
        yield name, repr(default)
        variable = f"OTEL_ATTRIBUTION_{name.upper()}"
        text = "true" if default is False else str(int(default or 1) + 1)
        try:
            found = getattr(Settings.resolve({}, {variable: text}), name)
        except otel_attribution.AttributionError:
            yield variable, True  # A variable that is refused was read.
        else:
            yield variable, found != default


def telemetry():
    """What a processor really emits for healthy and faulty runs."""
    exporter, reader = InMemorySpanExporter(), InMemoryMetricReader()
    processor = otel_attribution.AttributionSpanProcessor(
        exporter, model=STORED / "bundle-1", meter_provider=MeterProvider([reader])
    )
    provider = new_provider(processor, seed=0)
    for scenario in (HEALTHY, *FAULTS):
        play(provider.get_tracer("surface"), scenario)
    provider.force_flush()
    (resource,) = reader.get_metrics_data().resource_metrics
    provider.shutdown()
    for span in exporter.get_finished_spans():
        for name, value in span.attributes.items():
            if name.startswith("attribution."):
                yield f"attribute {name}", type(value).__name__
    for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
        yield f"metric {metric.name}", f"{type(metric.data).__name__} of {metric.unit}"
        for point in metric.data.data_points:
            yield from ((f"metric {metric.name} by {key}", True) for key in point.attributes)


def names_in_source():
    """Also the attributes, events, metrics and variables that only rare paths use."""
    public = re.compile(r"attribution(\.[a-z_]+)+|OTEL_ATTRIBUTION_[A-Z_]+|gen_ai\.evaluation\.\S+")
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Constant) and public.fullmatch(str(node.value)):
                yield node.value, True


def gateway_routes():
    with closing(Backend().start()) as backend, Gateway(backend.url) as gateway:
        health = gateway.request("GET", "/healthz")
        yield "GET /healthz", health.status_code
        yield from _keys("GET /healthz ", health.json())
        for route in ("/v1/traces", "/v1/logs", "/v1/metrics"):
            for content_type, body in ("application/x-protobuf", b""), ("application/json", b"{}"):
                reply = gateway.post(body, route, {"Content-Type": content_type})
                yield f"POST {route} {content_type}", reply.status_code


def json_keys():
    for file, text in schema_files().items():
        schema = json.loads(text)
        yield from _schema_keys(f"{file} ", schema, schema.get("$defs", {}))
    runs, model = STORED / "runs.jsonl", ("--model", STORED / "bundle-1")
    with TemporaryDirectory() as folder:
        episodes = Path(folder, "episodes.jsonl")
        episodes.write_text(_run("episodes", runs, *model), encoding="utf-8")
        outputs = {
            "analyze": _run("analyze", runs, *model, "--json"),
            "evaluate": _run(
                "evaluate", runs, *model, "--labels", STORED / "labels-1.jsonl", "--json"
            ),
            "cluster": _run("cluster", episodes, "--json"),
            "cluster --export": _run("cluster", episodes, "--export", "-"),
        }
    for command, printed in outputs.items():
        for line in printed.splitlines():
            yield from _keys(f"{command} ", json.loads(line))


def _run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.stdout, result.stderr
    return result.stdout


def _keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from _keys(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}", True
            if key not in COUNTS_BY_VALUE:
                yield from _keys(f"{path}.{key}", item)


def _schema_keys(path, schema, definitions):
    """By path from the top, since a class's name is no part of the format."""
    schema = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    if "type" in schema:
        yield f"{path} may be {schema['type']}", True
    yield from ((f"{path} may be {value!r}", True) for value in schema.get("enum", ()))
    for option in schema.get("anyOf", ()):
        yield from _schema_keys(path, option, definitions)
    if "items" in schema:
        yield from _schema_keys(f"{path}[]", schema["items"], definitions)
    for key, inner in schema.get("properties", {}).items():
        yield from _schema_keys(f"{path}.{key}", inner, definitions)


def entry_points():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    for group, entries in ({"scripts": project["scripts"]} | project["entry-points"]).items():
        for name, target in entries.items():
            module, _, member = target.partition(":")
            yield f"{group} {name}", callable(getattr(import_module(module), member))
    yield from ((f"extra {name}", True) for name in project["optional-dependencies"])
    for module in ("otel_attribution.__main__", *DOCUMENTED_MODULES):
        source = (PACKAGE.parent / f"{module.replace('.', '/')}.py").read_text("utf-8")
        yield f"python -m {module}", 'if __name__ == "__main__":' in source


PARTS = (
    python_api,
    commands,
    settings,
    telemetry,
    names_in_source,
    gateway_routes,
    json_keys,
    entry_points,
)

if __name__ == "__main__":
    print(json.dumps({part.__name__: dict(part()) for part in PARTS}, indent=1, sort_keys=True))
