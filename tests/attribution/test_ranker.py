"""Which step is blamed for an error: the tool, or the model call that asked for it."""

import pytest

from otel_attribution.analysis import Analyzer
from otel_attribution.attribution.confidence import MAX_CONFIDENCE
from tests.support.spans import agent, llm, outcome, span, tool, trace_of

TASK = "When was the bridge in report 7001 opened?"
BAD_ARGUMENT = "TypeError: read_page() got an unexpected keyword argument 'size'"
CODE = "I will count them.\n```py\nimport socket\nprint(len(pages))\n```"


@pytest.fixture(scope="module")
def report_on():
    analyzer = Analyzer()
    return lambda spans: analyzer.analyze([trace_of(spans)])[0].report


def failed_agent(**fields):
    return agent("manager", task=TASK, events=[outcome(False)], **fields)


def call(top, name, arguments, **result):
    return [llm(top, calls={name: arguments}), tool(top, name, arguments, **result)]


def research(error, times=1):
    """A manager plans, and a nested agent searches, meets the error and reports."""
    top = failed_agent()
    spans = [top, llm(top, reply="Plan:\n1. Find report 7001.\n2. Read the date in it.")]
    spans.append(worker := agent("searcher", top))
    spans += call(worker, "search_web", {"query": "report 7001"}, result="A page about bridges.")
    failing = [call(worker, "read_page", {"size": "all"}, error=error) for _ in range(times)]
    spans += [each for pair in failing for each in pair]
    spans += [llm(worker, reply="The page gives no date."), llm(top, reply="It is not known.")]
    return spans, *failing[0]


@pytest.mark.parametrize(
    ("error", "signal"),
    [
        (BAD_ARGUMENT, "malformed_request"),
        ("ValidationError: page: Field required", "malformed_request"),
    ],
)
def test_bad_arguments_are_blamed_on_the_model_call(report_on, error, signal):
    spans, request, failed = research(error)
    report = report_on(spans)
    assert (report.root_cause.span_id, report.root_cause.signal) == (request.span_id, signal)
    assert report.root_cause.summary.startswith("gave read_page arguments that it rejected (")
    assert next(s.role for s in report.steps if s.span_id == failed.span_id) == "downstream"


@pytest.mark.parametrize(
    "error",
    [
        "ConnectionError: the service is unavailable",
        "RateLimitError: too many requests",
        "ZeroDivisionError: division by zero",
    ],
)
def test_an_outage_or_a_bug_is_blamed_on_the_tool(report_on, error):
    spans, _, failed = research(error)
    assert report_on(spans).root_cause.span_id == failed.span_id


def test_a_loop_of_malformed_calls_is_blamed_on_the_first_request(report_on):
    spans, request, _ = research(BAD_ARGUMENT, times=5)
    cause = report_on(spans).root_cause
    assert cause.span_id == request.span_id
    assert "; then 4th " in cause.summary


@pytest.mark.parametrize(
    ("reply", "error", "signal"),
    [
        (CODE, "InterpreterError: the import of socket is not allowed", "failing_code"),
        ("I will count them.", "AgentParsingError: found no code to parse", "malformed_request"),
    ],
)
def test_an_error_around_a_model_call_is_blamed_on_its_reply(report_on, reply, error, signal):
    top = failed_agent()
    spans = [top, llm(top, reply="Plan:\n1. Find report 7001.\n2. Read the date in it.")]
    spans.append(turn := span("Step", top, {"openinference.span.kind": "CHAIN"}, error=error))
    spans += [request := llm(turn, reply=reply), llm(top, reply="The date is not known.")]
    cause = report_on(spans).root_cause
    assert (cause.span_id, cause.signal) == (request.span_id, signal)


def test_a_guess_names_its_step_and_is_less_sure_than_evidence(report_on):
    top = failed_agent()
    spans = [top]
    for page in "abcdef":
        spans += call(top, "get_page", {"of": "bridge report"}, result=f"Page {page} of a report.")
    spans += call(top, "update_record", {"opened": "bridge report"}, result="Saved.")
    guess = report_on([*spans, llm(top, reply="That is all.")]).root_cause
    assert guess.signal == "none"
    assert guess.summary.startswith("a guess")
    assert guess.summary.endswith("the first change, by update_record")
    outage = report_on(research("ConnectionError: the service is unavailable")[0]).root_cause
    assert guess.confidence < outage.confidence <= MAX_CONFIDENCE


def test_a_run_that_ends_on_a_rejected_call_is_blamed_on_its_request(report_on):
    top = agent("manager", task=TASK)
    spans = [top, *call(top, "run_sql", {"query": "SELEC 1"}, result="Error: invalid syntax")]
    cause = report_on(spans).root_cause
    assert (cause.span_id, cause.signal) == (spans[1].span_id, "malformed_request")
    assert cause.summary.endswith("the run ended there")
