"""The signal, the advice and the issue of a verdict."""

from dataclasses import replace

import pytest

from otel_attribution.analysis import Analyzer
from otel_attribution.attribution.root_cause import issue_id
from otel_attribution.episodes.building import build_episodes
from otel_attribution.exporters.attributes import span_attributes
from otel_attribution.judge.merge import apply_verdict
from otel_attribution.judge.verdicts import JudgeRunVerdict, JudgeVerdict
from otel_attribution.schemas.report import JudgedError
from otel_attribution.scoring.residuals import RESIDUALS
from otel_attribution.scoring.signals import SIGNALS
from tests.support.spans import agent, llm, outcome, tool, trace_of


@pytest.fixture(scope="module")
def analyzed():
    analyzer = Analyzer()
    return lambda spans: analyzer.analyze([trace_of(spans)])[0]


def crashed(name="support", called="track", order=7001, error="RateLimitError: slow down"):
    top = agent(name, task=f"Where is order {order}?", error=error)
    arguments = {"id": order}
    return [top, llm(top, calls={called: arguments}), tool(top, called, arguments, error=error)]


def judged(analysis, blamed, category):
    error = JudgedError(blamed.span_id, 1, category, "", 0.7)
    cause = {"root_cause_span_id": blamed.span_id}
    top = analysis.report.runs[0].span_id
    run = JudgeRunVerdict(span_id=top, failed=True, reasoning="", **cause)
    verdict = JudgeVerdict.model_construct(errors=[error], runs=[run], **cause)
    return apply_verdict(analysis, verdict, quote=False).report.root_cause


@pytest.mark.parametrize(
    ("parts", "pinned"),
    [
        (("crash", "support", "track"), "1c402f993a"),
        (("cut_off", "support", ""), "2cf3c412c0"),
        (("repeat", "客服", "\ud800"), "1ce48e8b85"),
    ],
)
def test_issue_ids_never_change(parts, pinned):
    assert issue_id(*parts) == pinned


def test_an_issue_depends_on_signal_agent_and_tool_alone(analyzed):
    runs = [crashed(), crashed(order=9), crashed(name="billing"), crashed(called="locate")]
    first, *others = (analyzed(spans).report.root_cause.issue for spans in runs)
    assert first == issue_id("crash", "support", "track")
    assert [issue == first for issue in others] == [True, False, False]


def test_attributes_and_episodes_carry_signal_advice_and_issue(analyzed):
    analysis = analyzed(spans := crashed())
    advice = "Retry with backoff, send fewer requests, or raise the quota."
    expected = ["crash", advice, issue_id("crash", "support", "track")]
    root = span_attributes(analysis)[spans[0].span_id]
    keys = ["root_cause.signal", "root_cause.advice", "issue"]
    assert [root[f"attribution.{key}"] for key in keys] == expected
    annotation = build_episodes(analysis)[0].failure_annotation
    assert [annotation.signal, annotation.advice, annotation.issue] == expected


def test_a_guess_says_that_it_is_one(analyzed):
    top = agent("support", task="Name a colour.", events=[outcome(False)])
    cause = analyzed([top, llm(top, reply="Blue is a colour.")]).report.root_cause
    assert cause.signal == "none"
    assert "a guess" in cause.summary
    assert cause.advice.startswith("Read the run")


def test_a_judge_that_agrees_keeps_the_issue(analyzed):
    analysis = analyzed(spans := crashed())
    before, after = analysis.report.root_cause, judged(analysis, spans[2], "Rate Limiting")
    assert replace(after, summary=before.summary, confidence=before.confidence) == before


def test_a_judge_that_blames_another_step_opens_another_issue(analyzed):
    cause = judged(analyzed(spans := crashed()), spans[1], "Tool Selection Errors")
    assert (cause.signal, cause.issue) == ("judge", issue_id("judge", "support", "track"))
    assert "when to use it" in cause.advice


def test_every_signal_and_shown_residual_has_advice():
    shown = [*SIGNALS.values(), *(each for each in RESIDUALS if each.reason)]
    assert [each.name for each in shown if not each.advice.endswith(".")] == []
