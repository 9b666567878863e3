"""The confidence is fitted to how often the ranker is right on runs that it has not seen."""

import pytest

from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import load_bundle
from otel_attribution.schemas.steps import Trace
from otel_attribution.training.examples import LabeledRun
from otel_attribution.training.fitting import calibrate, starting_from
from tests.support.spans import agent, llm, only_run, outcome, tool

REQUESTS = (1, 3, 5, 7)


def run(success):
    top = agent(
        "desk", task="Find the north, south, east and west keys.", events=[outcome(success)]
    )
    spans = [top]
    for side in ("north", "south", "east", "west"):
        spans += [llm(top, calls={"find": {"key": side}}), tool(top, "find", {"key": side}, side)]
    return only_run([*spans, llm(top, reply="Those are the keys.")])


def fitted(causes):
    start = load_bundle()
    runs = [LabeledRun(run(True), True) for _ in range(20)]
    runs += [LabeledRun(run(False), False, {cause: 1.0}) for cause in causes]
    bundle = calibrate(runs, start.extractor.vae, starting_from(start.manifest), lambda _: None)
    return bundle, Analyzer(bundle).analyze([Trace("", [run(False)])])[0].report


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_the_confidence_is_the_share_of_labels_on_the_blamed_step(share):
    causes = [1 if number < 100 * share else REQUESTS[1 + number % 3] for number in range(100)]
    _, report = fitted(causes)
    assert report.root_cause.span_id == report.steps[1].span_id
    assert report.root_cause.confidence == pytest.approx(share, abs=0.08)


def test_a_few_labels_leave_the_confidence_model_as_it_was():
    bundle, _ = fitted(REQUESTS)
    assert bundle.manifest.confidence == load_bundle().manifest.confidence != {}
