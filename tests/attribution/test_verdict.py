"""What the bundled model says of an app that it has never seen."""

import pytest

from otel_attribution.analysis import Analyzer
from tests.support.spans import agent, llm, outcome, tool, trace_of
from tests.support.trace_files import crashed_run, healthy_run

TASK = "Where is order 7001?"


@pytest.fixture(scope="module")
def report_on():
    analyzer = Analyzer()
    return lambda spans: analyzer.analyze([trace_of(spans)])[0].report


def call(top, **result):
    arguments = {"id": 7001}
    return [llm(top, calls={"track": arguments}), tool(top, "track", arguments, **result)]


def test_a_healthy_run_is_ranked_and_not_flagged(report_on):
    report = report_on(healthy_run())
    assert (report.anomalous, report.calibrated, report.root_cause) == (False, False, None)
    assert sorted(step.rank for step in report.steps) == [1, 2, 3, 4]


def test_a_crash_is_blamed_where_it_began(report_on):
    spans = crashed_run()
    cause = report_on(spans).root_cause
    assert (cause.span_id, cause.category) == (spans[-1].span_id, "Service Errors")


def test_an_error_that_was_worked_around_is_no_hard_evidence(report_on):
    top = agent("support", task=TASK)
    spans = [top, *call(top, error="TimeoutError: slow"), *call(top, result="shipped")]
    assert not report_on([*spans, llm(top, reply="It has shipped.")]).anomalous


@pytest.mark.parametrize(("calls", "is_loop"), [(3, False), (4, True)])
def test_four_like_calls_are_a_loop(report_on, calls, is_loop):
    top = agent("support", task=TASK)
    spans = [top, *(span for _ in range(calls) for span in call(top, result="in Oslo"))]
    assert report_on([*spans, llm(top, reply="It is in Oslo.")]).anomalous is is_loop


def test_an_outage_is_blamed_rather_than_the_value_invented_after_it(report_on):
    top = agent("support", task=TASK, events=[outcome(False)])
    spans = [top, *call(top, result="Error: the carrier is unavailable")]
    refund = {"id": 7001, "amount": 487.99}
    spans += [llm(top, calls={"issue_refund": refund}), tool(top, "issue_refund", refund, "ok")]
    assert report_on([*spans, llm(top, reply="Refunded.")]).root_cause.span_id == spans[2].span_id


def test_a_loop_explains_the_crash_that_ends_it(report_on):
    top = agent("support", task=TASK, error="GraphRecursionError: recursion limit reached")
    spans = [top, *(span for _ in range(6) for span in call(top, result="in Oslo"))]
    assert report_on(spans).root_cause.summary.startswith("4th identical call to track")


@pytest.mark.parametrize("reply", ["Sorry, I am unable to track it.", "It arrives on the 28th."])
def test_an_outage_is_blamed_rather_than_the_reply_after_it(report_on, reply):
    top = agent("support", task=TASK, events=[outcome(False)])
    spans = [top, *call(top, result="Error: the carrier answered 503"), llm(top, reply=reply)]
    assert report_on(spans).root_cause.span_id == spans[2].span_id


def test_a_run_that_the_app_reports_as_successful_is_not_flagged(report_on):
    top = agent("support", task=TASK, events=[outcome(True)])
    spans = [top, *(span for _ in range(6) for span in call(top, result="Error: no such order"))]
    assert not report_on([*spans, llm(top, reply="I found no such order.")]).anomalous
