import pytest

from otel_attribution.analysis import Analyzer
from otel_attribution.evaluation import rules
from otel_attribution.evaluation.scorecard import locating_hits, score
from otel_attribution.schemas.labels import Label
from tests.support.spans import agent, llm, tool, trace_of


@pytest.fixture
def spans():
    lead = agent("lead", task="Plan a trip")
    return {
        "lead": lead,
        "plan": llm(lead, reply="Ask the booker."),
        "booker": (booker := agent("Booker", lead)),
        "ask": llm(booker, calls={"book": {}}),
        "book": tool(booker, "book", {}, error="ValueError: full"),
        "essay": llm(booker, reply="Sorry. " * 50),
        "last": llm(lead, reply="No luck."),
    }


def test_each_rule_blames_the_step_that_its_name_says(spans):
    names = {span.span_id: name for name, span in spans.items()}
    rankings = rules.rankings(trace_of(spans.values()).runs)
    assert {rule: names[steps[0].span_id] for rule, steps in rankings.items()} == {
        "first worker call": "ask",
        "second step": "booker",
        "first error": "book",
        "longest output": "essay",
        "last model call": "last",
    }
    assert all({s.span_id for s in steps} == set(names) for steps in rankings.values())


def test_a_near_miss_counts_for_the_agent_and_the_top_fifth_but_not_the_step(spans):
    ranked = rules.rankings(trace_of(spans.values()).runs)["second step"]
    errors = [{"category": "x", "span_id": spans[name].span_id} for name in ("ask", "last")]
    label = Label(trace_id="1", root_cause_span_id=spans["ask"].span_id, errors=errors)
    assert locating_hits(ranked, label) == {
        "agent_accuracy": 1,
        "step_accuracy": 0,
        "cause_in_top_fifth": 1,
        "errors_in_top_fifth": 0.5,
    }
    assert locating_hits(ranked, Label(trace_id="1", root_cause_agent="booker")) == {
        "agent_accuracy": 1
    }


def test_nearest_success_prefers_the_same_task_and_never_compares_a_run_with_itself():
    one, three = frozenset({("read", 1)}), frozenset({("read", 3)})
    traces = [("a", one, True), ("a", three, False), ("b", three, True), ("c", one, False)]
    assert rules.nearest_success(traces) == [2, 2, 2, 0]


def test_the_model_is_measured_by_its_own_ranks_scores_and_flags(spans):
    def case(success, run_score, flagged):
        (analysis,) = Analyzer().analyze([trace_of(spans.values())])
        analysis.report.score, analysis.report.anomalous = run_score, flagged
        for rank, step in enumerate(reversed(analysis.report.steps), 1):
            step.rank = rank
        cause = None if success else spans["last" if flagged else "book"].span_id
        return analysis, Label(trace_id="1", success=success, root_cause_span_id=cause)

    healthy = [case(True, 0.1, False)] * 3 + [case(True, 0.8, True)]
    card = score([case(False, 0.9, True), case(False, 0.5, False), *healthy])
    measured = card.locating["model"] | card.detecting["model"]
    assert {measure: (e.value, e.n) for measure, e in measured.items()} == {
        "agent_accuracy": (0.5, 2),
        "step_accuracy": (0.5, 2),
        "cause_in_top_fifth": (0.5, 2),
        "auroc": (0.875, 6),
        "failed_flagged": (0.5, 2),
        "false_alarms": (0.25, 4),
    }
    assert list(card.left_out()) == ["errors_in_top_fifth"]
    assert card.detecting["error count"]["false_alarms"].value == 1
