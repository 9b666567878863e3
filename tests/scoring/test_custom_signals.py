import sys

import pytest

from otel_attribution import register_signal
from tests.support.episodes import analysis_of
from tests.support.spans import agent, llm, message, tool


@pytest.fixture
def register(request):
    return lambda *arguments, **options: request.addfinalizer(
        register_signal(*arguments, **options)
    )


def refund(amount, **fields):
    top = agent("support", attributes={"session.id": "s-1"}, **fields)
    earlier = [
        message("user", "Hi"),
        message("assistant", calls={"verify": {}}),
        message("tool", "ok"),
    ]
    prompt = [*earlier, message("assistant", "Yes?"), message("user", f"Refund {amount}")]
    return [
        top,
        llm(top, prompt),
        tool(top, "refund", {"amount": amount}, "ok"),
        llm(top, reply="OK"),
    ]


def big_refund(step, run):
    return step.arguments.get("amount", 0) > 500 and "refunded more\nthan the limit"


def test_finding_flags_its_run_and_names_the_step(register):
    register(big_refund, category="Goal Deviation", advice="Cap it.")
    spans = refund(900)
    cause = analysis_of(spans).report.root_cause
    assert (cause.span_id, cause.signal) == (spans[2].span_id, "big_refund")
    assert (cause.category, cause.advice) == ("Goal Deviation", "Cap it.")
    assert "refunded more than the limit" in cause.summary
    assert not analysis_of(refund(5)).report.anomalous
    assert not analysis_of(refund(900, end_ns=None)).report.anomalous


def test_soft_finding_is_shown_and_flags_nothing(register):
    register(big_refund, hard=False)
    report = analysis_of(refund(900)).report
    assert not report.anomalous
    assert "big_refund" in [piece.signal for piece in report.steps[2].evidence]


def test_check_sees_the_conversation(register):
    runs = []
    register(lambda step, run: runs.append(run), name="spy")
    analysis_of(refund(5))
    assert (runs[0].task, runs[0].conversation_id) == ("Hi\nRefund 5", "s-1")
    assert (runs[0].earlier_tools, runs[0].answer.output) == (("verify",), "OK")
    assert [step.tool for step in runs[0].steps] == [None, None, "refund", None]


def test_same_name_replaces_and_undo_removes():
    undo_first = register_signal(lambda step, run: None, name="big_refund")
    undo = register_signal(big_refund)
    undo_first()
    was_flagged = analysis_of(refund(900)).report.anomalous
    undo()
    assert (was_flagged, analysis_of(refund(900)).report.anomalous) == (True, False)


@pytest.mark.parametrize(
    ("check", "problem"),
    [
        (lambda step, run: step.arguments["private"], "raised KeyError at test_custom_signals.py"),
        (lambda step, run: sys.exit(), "raised SystemExit"),
        (lambda step, run: setattr(step, "output", ""), "raised AttributeError"),
        (lambda step, run: 0.7, "returned something other than"),
        (lambda step, run: ["private"], "returned something other than"),
    ],
)
def test_broken_check_is_reported_and_costs_no_other_finding(register, check, problem):
    register(check, name="broken")
    register(big_refund)
    analysis = analysis_of(refund(900))
    (warning,) = analysis.report.warnings
    assert warning.startswith(f"the signal broken {problem}")
    assert "private" not in warning
    assert analysis.signal_errors == (warning,)
    assert analysis.report.root_cause.signal == "big_refund"


async def later(step, run):
    return None


@pytest.mark.parametrize(
    ("check", "options", "problem"),
    [
        ("text", {}, "plain function"),
        (later, {}, "plain function"),
        (lambda step: None, {"name": "a"}, "a step and its run"),
        (lambda step, run: None, {}, "cannot name a signal"),
        (big_refund, {"name": "latency"}, "built-in"),
        (big_refund, {"category": "Bad"}, "Goal Deviation"),
    ],
)
def test_bad_registration_raises_at_once(check, options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        register_signal(check, **options)
