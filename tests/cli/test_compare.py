import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.comparison.desk import desk_runs, saved

EXAMPLE = Path(__file__).parents[2] / "examples" / "gate"
MARKUP = "<b>@all</b>`[x](//a.test)|[red]\x1b[2J"


@pytest.fixture
def windows(tmp_path):
    def write(**options):
        old = saved(tmp_path / "old.jsonl", desk_runs(30, 1, **options))
        return old, saved(tmp_path / "new.jsonl", desk_runs(30, 2, result="{}", **options))

    return write


def test_exit_codes_and_the_json_object(cli, windows, tmp_path):
    old, new = windows()
    result = cli("compare", old, new, "--json")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["regressed"]) == (1, True)
    first = {"what": "empty_result", "agent": "support", "operator": "get_order"}
    assert (first | {"regression": True, "before": 0, "after": 1}).items() <= printed["changes"][
        0
    ].items()
    assert cli("compare", new, old).exit_code == 0
    assert cli("compare", old, tmp_path / "missing").exit_code == 2
    assert cli("compare", old, new, "--split-by", "service.version").exit_code == 2
    assert cli("compare", old, "--split-at", "yesterday").exit_code == 2
    assert cli("compare", old, new, "--html", new).exit_code == 2


def test_a_muted_signal_is_not_compared(cli, windows, tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text('[[mute]]\nsignal = "empty_result"\n')
    changes = json.loads(cli("compare", *windows(), "--json", "--rules", rules).stdout)["changes"]
    assert "empty_result" not in [change["what"] for change in changes]


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_endtag(self, tag):
        self.tags.append(f"/{tag}")

    def handle_data(self, data):
        self.texts.append((self.tags[-1] if self.tags else "", data))


def test_names_stay_text_in_every_output(cli, windows, tmp_path):
    inputs, page = windows(name=MARKUP), tmp_path / "page.html"
    terminal = cli("compare", *inputs, "--html", page).stdout
    assert "<b>@all</b>`[x](//a.test)|[red]" in terminal
    assert "\x1b" not in terminal
    comment = Parsed(MarkdownIt().render(cli("compare", *inputs, "--markdown").stdout))
    assert {tag for tag, text in comment.texts if "@all" in text} == {"code"}
    for parsed in (comment, Parsed(page.read_text("utf-8"))):
        assert not {"a", "b", "script"} & set(parsed.tags)
        assert any("<b>@all</b>`[x]" in text for _, text in parsed.texts)


@pytest.mark.parametrize("broken", [False, True])
def test_the_example_workflow_gates_an_agent_on_its_stored_baseline(tmp_path, broken):
    gate = shutil.copytree(EXAMPLE, tmp_path / "examples" / "gate")
    if broken:
        source = (gate / "agent.py").read_text("utf-8")
        (gate / "agent.py").write_text(source.replace("return ORDERS[order_id]", "return {}"))
    steps = yaml.safe_load((gate / "workflow.yml").read_text("utf-8"))["jobs"]["gate"]["steps"]
    summary = tmp_path / "summary.md"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {
        "PATH": path,
        "GITHUB_STEP_SUMMARY": str(summary),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    codes = [
        subprocess.run(
            ["bash", "-ec", step["run"]], cwd=tmp_path, env=os.environ | variables
        ).returncode
        for step in steps
        if "id" in step
    ]
    assert codes == [broken, 0]
    assert ("get_order" if broken else "No regression found") in summary.read_text("utf-8")
