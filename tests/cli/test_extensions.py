"""Rules, plugins and the model's variable reach the commands."""

import json

import pytest

from otel_attribution._internal import plugins
from otel_attribution.ingest import dialects
from otel_attribution.scoring.signals import SIGNALS
from tests.docs.test_reference import commands
from tests.support.spans import span
from tests.support.trace_files import otlp_line, write

PLUGIN = """
from otel_attribution import register_dialect, register_signal

def forbidden(step, run):
    return step.tool == "wipe"

register_dialect(lambda name, _: {"gen_ai.tool.name": "wipe"} if name == "acme" else None)
register_signal(forbidden)
"""


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_loaded", set())
    monkeypatch.setattr(dialects, "_translators", [])
    write(tmp_path / "runs.jsonl", otlp_line([span("acme")]))
    write(tmp_path / "checks.py", PLUGIN)
    write(tmp_path / "rules.toml", '[[mute]]\nsignal = "forbidden"')
    yield
    SIGNALS.pop("forbidden", None)
    plugins._installed.cache_clear()


def signal_of(result):
    cause = json.loads(result.stdout)["root_cause"]
    return cause and cause["signal"]


def test_plugin_file_adds_a_dialect_and_a_signal_that_rules_can_mute(cli):
    analyze = "analyze", "runs.jsonl", "--json"
    assert signal_of(cli(*analyze)) is None
    assert signal_of(cli(*analyze, "--rules", "rules.toml", "--plugin", "checks.py")) is None
    assert signal_of(cli(*analyze, "--plugin", "checks.py")) == "forbidden"


def test_variables_stand_in_for_the_options(cli):
    variables = {"OTEL_ATTRIBUTION_PLUGINS": " checks, "}
    assert '"signal":"forbidden"' in cli("episodes", "runs.jsonl", env=variables).stdout
    variables["OTEL_ATTRIBUTION_RULES"] = "rules.toml"
    assert cli("episodes", "runs.jsonl", env=variables).stdout == ""
    result = cli("analyze", "runs.jsonl", env={"OTEL_ATTRIBUTION_MODEL": "nowhere"})
    assert (result.exit_code, "nowhere is not a model bundle" in result.stderr) == (2, True)


def test_installed_package_is_loaded_by_its_entry_point(cli, tmp_path):
    write(tmp_path / "acme_checks.py", PLUGIN)
    write(tmp_path / "acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    write(
        tmp_path / "acme-1.dist-info/entry_points.txt",
        "[otel_attribution.plugins]\na = acme_checks",
    )
    plugins._installed.cache_clear()
    assert signal_of(cli("analyze", "runs.jsonl", "--json")) == "forbidden"


@pytest.mark.parametrize("name", ["absent", "absent.py", "broken.py"])
def test_plugin_that_cannot_load_gets_one_line(cli, name, tmp_path):
    write(tmp_path / "broken.py", "1 / 0")
    result = cli("doctor", "runs.jsonl", "--plugin", name)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert name in result.stderr


def test_every_command_that_takes_a_model_takes_rules_and_plugins():
    for name, command in commands():
        options = {flag for each in command.params for flag in each.opts}
        assert "--model" not in options or {"--rules", "--plugin"} <= options, name
