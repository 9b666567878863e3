import re

import numpy as np
import pytest

from otel_attribution import AttributionError, analyze
from otel_attribution.analysis import Analyzer
from otel_attribution.schemas.rules import Mute, Rules
from otel_attribution.scoring.feature_extractor import prepare
from otel_attribution.scoring.rules_file import load_rules
from tests.docs.pages import PAGES
from tests.support.episodes import analyzer
from tests.support.spans import agent, llm, tool, trace_of
from tests.support.trace_files import crashed_run, otlp_line, write


def looping(error=None):
    top = agent("support", task="Find order 7")
    spans = [top]
    for _ in range(8):
        spans.append(llm(top, calls={"find_order": {"id": 7}}, tokens=(100, 9)))
        spans.append(tool(top, "find_order", {"id": 7}, "no such order", error=error))
    return [*spans, llm(top, reply="There is no such order.")]


def report(spans, tmp_path, text):
    rules = load_rules(write(tmp_path / "rules.toml", text))
    return Analyzer(analyzer().bundle, rules).analyze([trace_of(spans)])[0].report


def signals(found):
    return {piece.signal for step in found.steps for piece in step.evidence}


@pytest.mark.parametrize(
    ("text", "is_flagged"),
    [
        ("", True),
        ('[[mute]]\nsignal = "repeat"', False),
        ('[mute]\nsignal = "*"\nagent = "support"\ntool = ["find_*", "other"]', False),
        ('[[mute]]\nsignal = "repeat"\nagent = "billing"', True),
        ('[[mute]]\nsignal = "repeat"\nagent = "support"\ntool = "refund"', True),
        ('[[mute]]\nsignal = "error"', True),
        ('[tools]\nfind_order = "poll"', False),
        ('[tools]\n"find_*" = "poll"\nfind_order = "read"', True),
    ],
)
def test_rules_decide_whether_a_loop_is_flagged(text, is_flagged, tmp_path):
    found = report(looping(), tmp_path, text)
    assert (found.anomalous, "repeat" in signals(found)) == (is_flagged, is_flagged)


def test_poll_that_keeps_failing_is_still_a_loop(tmp_path):
    found = report(looping("KeyError: 7"), tmp_path, '[tools]\nfind_order = "poll"')
    assert "repeat" in signals(found)


def test_crash_is_flagged_whatever_is_muted(tmp_path):
    found = report(crashed_run(), tmp_path, '[[mute]]\nsignal = "*"')
    assert (found.anomalous, signals(found)) == (True, set())


def test_muted_residual_has_no_data_on_that_tools_steps():
    trace = trace_of(looping()).under(Rules((Mute(("output_tokens",), tools=("find_order",)),)))
    trace.runs[0].steps[-1].output_tokens = 9
    extractor = analyzer().bundle.extractor
    (features,) = extractor.extract(prepare(trace.runs, extractor.vae.embed_name))
    assert np.flatnonzero(np.isfinite(features.column("output_tokens"))).tolist() == [17]


def test_argument_beats_the_variable(tmp_path, monkeypatch):
    traces = write(tmp_path / "runs.jsonl", otlp_line(looping()))
    muting = write(tmp_path / "muting.toml", '[[mute]]\nsignal = "repeat"')
    monkeypatch.setenv("OTEL_ATTRIBUTION_RULES", str(muting))
    assert not analyze(traces)[0].anomalous
    assert analyze(traces, rules=write(tmp_path / "empty.toml", ""))[0].anomalous


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_guides_example_reads_alike_as_windows_saves_it(encoding, tmp_path):
    text = re.search(r"```toml\n(.*?)```", PAGES["docs/guides/rules.md"], re.S)[1]
    rules = load_rules(write(tmp_path / "r.toml", text.replace("\n", "\r\n").encode(encoding)))
    assert rules.mutes[1] == Mute(("empty_result",), (), ("search_faq",))
    assert [rules.tool_kind(name) for name in ("crm_add", "add")] == ["write", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[mutes]]", "mutes: is not a known key; did you mean mute?"),
        ('[[mute]]\nsignal = "repeat"\ntools = "a"', "mute[1].tools: is not a known key"),
        ('[[mute]]\nsignal = "*"\n[[mute]]\ntool = "a"', "mute[2].signal: is missing"),
        ('[[mute]]\nsignal = "Repeats"', "no signal is named 'Repeats'; did you mean repeat?"),
        ('[[mute]]\nsignal = "repeat"\nagent = 7', "mute[1].agent: is not a name"),
        ('[[mute]]\nsignal = "repeat"\ntool = []', "mute[1].tool: is not a name"),
        ('mute = ["repeat"]', "mute: is not a list of tables"),
        ('tools = ["a"]', "tools: is not a table"),
        ('[tools]\n"my tool" = "polling"', """tools."my tool": 'polling' is not a kind"""),
        ('[tools]\ngithub.search = "read"', "tools.github: is a table"),
        ("[tools]\n\na = poll", "line 3"),
        ('[tools]\n"é" = "poll"'.encode("latin-1"), "save it as UTF-8"),
        pytest.param("#" * 2**20 + "\n", "is over 1 MiB", id="huge"),
        pytest.param("a = " + "[" * 5000, "is not valid TOML", id="deep"),
    ],
)
def test_bad_file_gets_an_error_that_names_the_key(text, message, tmp_path):
    with pytest.raises(AttributionError, match=r"rules\.toml: .*" + re.escape(message)):
        load_rules(write(tmp_path / "rules.toml", text))
