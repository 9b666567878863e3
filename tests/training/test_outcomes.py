"""Learning from outcomes and from feedback."""

import zipfile
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from otel_attribution.bundle import load_bundle, save_bundle
from otel_attribution.schemas.steps import Outcome
from otel_attribution.scoring.families import FLOOR
from otel_attribution.scoring.parsed_run import parse_run
from otel_attribution.scoring.text.encoders import name_encoder
from otel_attribution.scoring.text_model import FIELDS, hash_terms
from otel_attribution.training.calibration import _cleared
from otel_attribution.training.examples import LabeledRun, prepare_examples
from otel_attribution.training.outcomes import fit_general_detector
from tests.support.shop import cause, fitted, reports, shop_run

GOOD = ("packed", "shipped", "delivered")


def run_with(number, result):
    """Only the tool's result tells a failed run from a good one."""
    run = shop_run(number, status="noted")
    run.steps[2].output = f"order {1000 + number} is noted, parcel {result}"
    return run


@pytest.fixture(scope="module")
def bundle():
    good = [LabeledRun(run_with(n, GOOD[n % 3]), True) for n in range(110)]
    return fitted(
        [*good, *(LabeledRun(run_with(n, "zebracanary"), False) for n in range(200, 225))]
    )


def test_a_run_like_the_failed_ones_is_flagged_with_its_step_and_kind_of_evidence(bundle):
    bad, *good = reports(bundle, [run_with(500, result) for result in ("zebracanary", *GOOD)])
    assert cause(bad) == (2, "like_failures")
    assert "the result of get_order" in bad.root_cause.summary
    assert not any(report.anomalous for report in good)


def test_a_saved_text_model_scores_alike_and_holds_no_text(bundle, tmp_path):
    save_bundle(bundle, tmp_path)
    runs = [run_with(500, "zebracanary"), run_with(501, "packed")]
    assert reports(load_bundle(tmp_path), runs) == reports(bundle, runs)
    with zipfile.ZipFile(tmp_path / "memory.npz") as arrays:
        contents = [*map(arrays.read, arrays.namelist())]
    contents += [path.read_bytes() for path in tmp_path.iterdir()]
    assert not any(b"canary" in content for content in contents)


def test_unlabelled_runs_stand_in_for_successes():
    failed = [LabeledRun(run_with(n, "zebracanary"), False) for n in range(200, 225)]
    bundle = fitted([*(run_with(n, GOOD[n % 3]) for n in range(110)), *failed])
    assert cause(reports(bundle, [run_with(500, "zebracanary")])[0]) == (2, "like_failures")


def test_labels_that_mean_nothing_raise_few_false_alarms():
    def noisy(number):
        return run_with(number, " ".join(Random(number).sample([*"abcdefghijklmnopqrst"], 5)))

    bundle = fitted([LabeledRun(noisy(n), n % 3 > 0) for n in range(160)], rate=0.05)
    assert sum(each.anomalous for each in reports(bundle, map(noisy, range(200, 300)))) <= 12


def test_failed_runs_that_look_like_all_the_others_teach_nothing():
    bundle = fitted([LabeledRun(shop_run(1), number % 5 > 0) for number in range(120)])
    (report,) = reports(bundle, [shop_run(1)])
    assert not report.anomalous
    assert 0.1 < report.score < 0.9


def test_fields_are_kept_apart_and_digits_are_alike():
    def columns(result, task):
        run = replace(shop_run(1), task=task)
        run.steps[2].output = result
        terms = hash_terms(parse_run(run))
        return {name: set(terms.columns[terms.fields == n]) for n, name in enumerate(FIELDS)}

    first, second = columns("row 17 中文", "alpha"), columns("row 42 中文", "gamma")
    assert len(first["last_result"]) == 7  # Four words and three pairs.
    assert {name for name in FIELDS if first[name] != second[name]} == {"task"}


def test_the_general_detector_learns_within_apps_and_not_which_app_fails_more():
    def app(service, words, failure_share):
        for number in range(40):
            has_failed = number < 40 * failure_share
            run = shop_run(number, error="KeyError: no" if has_failed and number % 2 else None)
            yield LabeledRun(replace(run, service=service, task="do " * words), not has_failed)

    runs = [*app("wordy", 200, 0.8), *app("terse", 3, 0.2)]
    weights = fit_general_detector(prepare_examples(runs, name_encoder("table")), {})
    assert weights["failed_calls"] > 0.2
    assert weights["task_words"] == 0
    assert np.min([*weights.values()]) >= 0


def said_fine(run):
    return replace(run, outcome=Outcome(True, is_feedback=True))


def cut_off(run):
    run.steps[-1].finish_reason = "length"
    return run


@pytest.mark.parametrize(("count", "is_flagged"), [(2, True), (3, False)])
def test_hard_evidence_that_feedback_calls_fine_three_times_stops_flagging(count, is_flagged):
    cleared = [said_fine(cut_off(shop_run(200 + number))) for number in range(count)]
    bundle = fitted([*map(shop_run, range(30)), *cleared])
    assert reports(bundle, [cut_off(shop_run(500))])[0].anomalous is is_flagged


@pytest.mark.parametrize(("rate", "stays"), [(0.2, True), (0.05, False)])
def test_hard_evidence_that_also_goes_with_failure_stays_hard_if_the_rate_allows(rate, stays):
    runs = [LabeledRun(cut_off(shop_run(200 + number)), number < 3) for number in range(6)]
    bundle = fitted([*map(shop_run, range(30)), *runs], rate)
    assert (bundle.manifest.calibration.accepted == []) is stays


def test_an_unusual_cost_that_feedback_calls_fine_stops_flagging():
    def flagged_after(report):
        costly = [report(shop_run(200 + number, tokens=900 + number)) for number in range(3)]
        bundle = fitted([*map(shop_run, range(110)), *costly], rate=0.3)
        fresh = [shop_run(500, tokens=800), shop_run(501, tokens=90_000)]
        return [each.anomalous for each in reports(bundle, fresh)]

    assert flagged_after(lambda run: run) == [True, True]
    assert flagged_after(said_fine) == [False, True]


@pytest.mark.parametrize(("cleared", "lowest"), [([0, 0, 1], FLOOR), ([0, 1, 2], 7.0)])
def test_no_threshold_is_under_what_feedback_cleared_in_three_conversations(cleared, lowest):
    examples = [SimpleNamespace(conversation=n, is_cleared=n < 5) for n in [*cleared, 5]]
    assert _cleared(np.array([9.0, 8.0, 7.0, 20.0]), examples) == lowest
