"""The reference pages name the whole public surface."""

import dataclasses
import inspect
import re

import click
import pytest

import otel_attribution
from otel_attribution.cli.main import main
from otel_attribution.schemas import report
from otel_attribution.schemas.settings import VARIABLE_PREFIX, Settings
from otel_attribution.scoring.signals import SIGNALS
from tests.docs.pages import PAGES, ROOT

SOURCE = "\n".join(path.read_text("utf-8") for path in ROOT.glob("otel_attribution/**/*.py"))


def section(page, heading):
    """The text under a heading, up to the next heading."""
    found = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#+ |\Z)", PAGES[page], re.S | re.M)
    assert found, f"{page} has no heading {heading}"
    return found[1]


def missing(names, page):
    assert names
    return sorted(name for name in set(names) if f"`{name}`" not in PAGES[page])


def commands(group=main, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


@pytest.mark.parametrize("name", otel_attribution.__all__)
def test_every_export_is_documented_with_its_arguments(name):
    text = section("docs/reference/python-api.md", f"`{name}`")

    if inspect.isfunction(function := getattr(otel_attribution, name)):
        signature = re.search(rf"`{name}\((.*)\)`", text)[1]
        documented = re.findall(r"(?:^|, )\**(\w+)", signature)
        assert documented == list(inspect.signature(function).parameters)


def test_every_command_lists_exactly_its_options():
    page = "docs/reference/commands.md"
    for name, command in commands():
        text = section(page, f"`{name}`")
        if "(#judge-options)" in text:
            text += section(page, "Judge options")
        first_cells = " ".join(re.findall(r"^\|(.*?)\|", text, re.M))
        options = {flag for each in command.params for flag in each.opts if flag.startswith("--")}

        assert set(re.findall(r"`(--[\w-]+)", first_cells)) == options, name


def test_every_setting_and_variable_is_documented():
    page = "docs/reference/settings.md"
    keywords = inspect.signature(otel_attribution.AttributionSpanProcessor).parameters

    assert missing(keywords.keys() - {"exporter"}, page) == []
    assert missing(re.findall(rf"{VARIABLE_PREFIX}[A-Z]\w*", SOURCE), page) == []
    for name in Settings.model_fields:
        assert f"| `{name}` | `{VARIABLE_PREFIX}{name.upper()}` |" in PAGES[page]


def test_attributes_events_and_metrics_are_those_in_the_source():
    tables = PAGES["docs/reference/attributes.md"] + PAGES["docs/reference/metrics.md"]
    name = r"attribution(?:\.\w+)+"

    documented = set(re.findall(rf"^\| `({name})`", tables, re.M))

    assert documented == set(re.findall(rf'"({name})"', SOURCE))


def test_every_field_of_a_report_is_documented():
    classes = (report.Report, report.RunReport, report.StepReport, report.RootCause)
    classes += (report.Evidence, report.JudgedError)
    fields = [field.name for each in classes for field in dataclasses.fields(each)]

    assert missing(fields, "docs/reference/file-formats.md") == []


def test_every_signal_is_documented():
    assert missing(SIGNALS, "docs/concepts/signals.md") == []
