import io
import random
import re

import pytest
from rich.console import Console

from otel_attribution.reports.outline import outline
from otel_attribution.reports.terminal import TerminalReport, print_analysis
from otel_attribution.schemas.report import Analysis, Report, RootCause, RunReport, StepReport
from otel_attribution.schemas.steps import ErrorKind, Run, Step, StepKind, Trace


def analysis_of(parents, cause=None, name="lookup", warnings=(), calibrated=True):
    """A run of this shape with a verdict made by hand, so that no model decides what is drawn."""
    steps = [
        Step(f"s{n}", parent, StepKind.TOOL if n else StepKind.AGENT, "desk", name, 0, 25 * 10**6)
        for n, parent in enumerate(parents)
    ]
    steps[0].operator = "desk"
    found = [
        StepReport(step.span_id, None, step.kind, "desk", name, None, None, False, 0.25, n + 2)
        for n, step in enumerate(steps)
    ]
    verdict = RunReport("s0", 0.25, False)
    if cause is not None:
        steps[cause].error, steps[cause].error_message = ErrorKind.RAISED, f"Timeout in {name}"
        found[cause].role, found[cause].score, found[cause].rank = "root_cause", 0.99, 1
        blame = RootCause(f"s{cause}", "desk", "Timeout Issues", f"{name} timed out", 0.8)
        verdict = RunReport("s0", 0.99, True, blame, ["Timeout Issues", "Goal Deviation"])
    summary = verdict.score, verdict.anomalous, "complete", list(warnings), verdict.root_cause
    report = Report("ab" * 16, *summary, found, [verdict], calibrated, "test")
    return Analysis(Trace(report.trace_id, [Run(steps, "s0")]), report)


def printed(*analyses, whole=False, width=80):
    console = Console(file=io.StringIO(), width=width)
    report = TerminalReport(console, whole)
    for analysis in analyses:
        report.add(analysis)
    report.finish()
    return console.file.getvalue()


def test_the_tree_marks_the_cause_and_says_why():
    analysis = analysis_of([-1, 0, 0, 1], cause=3, warnings=["content is off"])
    analysis.report.steps[2].role, analysis.report.steps[2].reason = "downstream", "used its result"
    analysis.trace.runs[0].steps[3].input = '{"order":\n 7}'
    console = Console(file=io.StringIO(), width=80)
    print_analysis(console, analysis)
    assert console.file.getvalue().strip().splitlines() == [
        "✗ anomalous  trace abababababababababababababababab",
        "  4 steps · 25 ms · score 0.99",
        "",
        "                      time  score",
        "  agent desk         25 ms   0.25",
        "  ├─ tool lookup     25 ms   0.25",
        "  │  └─ tool lookup  25 ms   0.99  ◀ root cause",
        "  │        Timeout in lookup",
        "  └─ tool lookup     25 ms   0.25  downstream",
        "        used its result",
        "",
        "  Cause  tool lookup in desk  span s3",
        "  Why    lookup timed out",
        "  Kind   Timeout Issues (confidence 80%)",
        "  Chain  Timeout Issues → Goal Deviation",
        '  Input  {"order": 7}',
        "",
        "  Warning  content is off",
    ]


@pytest.mark.parametrize("calibrated", [True, False])
def test_it_says_when_the_model_is_not_calibrated(calibrated):
    text = printed(analysis_of([-1], calibrated=calibrated))
    assert ("not calibrated" in text) == ("(uncalibrated)" in text) == (not calibrated)


def test_a_run_that_is_not_flagged_still_says_where_to_look_first():
    analysis = analysis_of([-1, 0, 0])
    analysis.report.steps[2].rank = 1
    text = printed(analysis)
    assert "If it was wrong, look first at tool lookup, span s2." in text
    assert ("not flagged" in text, "root cause" in text) == (True, False)


def test_span_text_stays_text():
    hostile = "[/b]:smile:\x1b[2J\x9b\u202e\ud800"
    runs = [analysis_of([-1, 0], cause=1, name=hostile, warnings=[hostile]) for _ in range(12)]
    text = printed(*runs, width=200)
    assert r"tool [/b]:smile:\x1b[2J\x9b\u202e\ud800" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("shape", ["wide", "deep"])
@pytest.mark.parametrize("width", [50, 80])
def test_a_huge_run_fits_a_screen_with_its_cause_in_view(shape, width):
    parents = [-1, *([0] * 4999 if shape == "wide" else range(4999))]
    lines = printed(analysis_of(parents, cause=2500, name="x" * 500), width=width).splitlines()
    assert sum("◀ root cause" in line for line in lines) == 1
    assert max(map(len, lines)) <= width
    assert len(lines) < 70


def test_many_runs_are_condensed_and_all_are_counted():
    runs = [analysis_of([-1, 0], None if n % 10 else 1, warnings=["same"]) for n in range(1000)]
    text = printed(*runs)
    assert len(text.splitlines()) < 250
    assert (text.count("◀ root cause"), text.count("not flagged"), text.count("same")) == (10, 0, 1)
    assert "1,000 runs in 1,000 traces, 2,000 steps: 100 flagged" in text
    assert re.search(r"100 +Timeout Issues at tool lookup", text)
    assert "Not listed: 940 runs" in text


def test_whole_condenses_nothing():
    text = printed(*(analysis_of([-1] + [0] * 60) for _ in range(7)), whole=True)
    assert text.count("tool lookup") == 7 * 60


def test_a_terminal_without_unicode_gets_ascii():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_analysis(Console(file=stream, width=40), analysis_of([-1, 0], 1, name="café" * 99))
    assert b"`- tool caf?" in stream.buffer.getvalue()


@pytest.mark.parametrize("seed", range(20))
def test_an_outline_accounts_for_every_step_once(seed):
    chance = random.Random(seed)
    parents = [-1, *(chance.randint(max(n - seed, 0), n) for n in range(200))]
    notable = chance.sample(range(201), 3)
    rows = outline(parents, notable, whole=False)
    shown = [row.step for row in rows if row.step is not None]
    assert len(set(shown)) + sum(row.hidden for row in rows) == 201
    assert set(notable) <= set(shown)
