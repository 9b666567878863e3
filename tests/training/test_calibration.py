from dataclasses import replace
from random import Random

import pytest

from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import load_bundle
from otel_attribution.exporters.drift import DriftWatch
from otel_attribution.schemas.steps import StepKind, Trace
from otel_attribution.training.examples import LabeledRun
from otel_attribution.training.fitting import calibrate, starting_from
from otel_attribution.training.synthetic import generate_runs
from otel_attribution.training.synthetic.faults import FAULTS, inject

APP = 1


def runs_of(count, seed, app=APP):
    return [replace(run, synthetic=False) for run in generate_runs(count, seed, app)]


def calibrated(runs, rate=0.01, warn=pytest.fail):
    base = load_bundle()
    labeled = [run if isinstance(run, LabeledRun) else LabeledRun(run, None) for run in runs]
    config = replace(starting_from(base.manifest), rate=rate)
    return calibrate(labeled, base.extractor.vae, config, warn)


def reports(bundle, runs):
    return [found.report for found in Analyzer(bundle).analyze([Trace("", [r]) for r in runs])]


def flagged(bundle, runs):
    analyses = Analyzer(bundle).analyze([Trace("", [run]) for run in runs], rank_healthy=False)
    return sum(found.report.anomalous for found in analyses) / len(runs)


def faulty(runs, fault):
    rng = Random(0)
    return [made for run in runs if (made := inject(run, fault, rng))]


@pytest.fixture(scope="module")
def bundle():
    return calibrated([LabeledRun(run, True) for run in runs_of(300, 1)])


@pytest.fixture(scope="module")
def fresh():
    return runs_of(500, 2)


def test_the_default_rate_holds_on_fresh_runs():
    """On average: one threshold rests on the three most anomalous of its runs."""
    bundles = {
        seed: calibrated([LabeledRun(r, True) for r in runs_of(300, seed)]) for seed in range(4)
    }
    rates = [flagged(each, runs_of(300, 100 + seed)) for seed, each in bundles.items()]
    assert sum(rates) / len(rates) <= 0.02


def test_a_chosen_rate_holds_for_short_and_long_runs(bundle, fresh):
    loose = calibrated([LabeledRun(run, True) for run in runs_of(400, 1)], rate=0.2)
    ordered = sorted(fresh, key=lambda run: len(run.steps))
    for third in (ordered[:166], ordered[-166:]):
        assert flagged(loose, third) <= 0.3
    assert flagged(bundle, fresh) < flagged(loose, fresh) <= 0.2


def test_a_steps_score_is_the_share_of_normal_steps_below_it(bundle, fresh):
    scores = [step.score for report in reports(bundle, fresh[:200]) for step in report.steps]
    for share in (0.5, 0.9):
        assert sum(score < share for score in scores) / len(scores) == pytest.approx(
            share, abs=0.06
        )


@pytest.mark.parametrize("fault", ["loop", "token blow-up", "swallowed error", "invented argument"])
def test_a_plain_fault_is_flagged_and_blamed(bundle, fresh, fault):
    made = faulty(fresh[:30], fault)
    found = reports(bundle, [injection.run for injection in made])
    blamed = [
        report.anomalous and report.root_cause.span_id in injection.span_ids
        for report, injection in zip(found, made, strict=True)
    ]
    assert sum(blamed) >= 0.85 * len(made) > 10


def test_no_step_is_flagged_outside_a_flagged_run(bundle, fresh):
    quiet = [report for report in reports(bundle, fresh) if not report.anomalous]
    assert not any(step.anomalous for report in quiet for step in report.steps)
    assert {report.root_cause for report in quiet} == {None}


def test_an_unfinished_run_is_flagged_on_hard_evidence_alone(bundle, fresh):
    def unfinished(fault):
        run = faulty(fresh[:5], fault)[0].run
        return replace(run, steps=[replace(run.steps[0], end_ns=None), *run.steps[1:]])

    soft, hard = reports(bundle, [unfinished("token blow-up"), unfinished("loop")])
    assert (soft.anomalous, hard.anomalous) == (False, True)


def test_faults_among_unlabelled_runs_are_not_learned_as_normal(fresh):
    dirty = runs_of(300, 1)
    for start, fault in enumerate(FAULTS):
        dirty[start::150] = [made.run for made in faulty(dirty[start::150], fault)]
    warnings = []
    fitted = calibrated(dirty, warn=warnings.append)
    assert "looked faulty" in warnings[0]
    for fault in ("token blow-up", "swallowed error", "invented argument", "wrong tool"):
        assert flagged(fitted, [made.run for made in faulty(fresh[:30], fault)]) >= 0.85
    assert flagged(fitted, fresh) <= 0.05


def test_a_very_steady_app_is_not_flagged_for_a_few_milliseconds():
    def steady(delay_ns):
        steps = [
            replace(step, end_ns=step.start_ns + 10**6 + rng.randrange(10**4) + delay_ns)
            for step in model.steps
        ]
        return replace(model, steps=steps)

    rng, (model,) = Random(0), runs_of(1, 1)
    fitted = calibrated([steady(0) for _ in range(120)])
    assert flagged(fitted, [steady(20 * 10**6) for _ in range(20)]) == 0
    assert flagged(fitted, [steady(5 * 10**9)]) == 1


def without_content(run):
    blank = dict.fromkeys(["input", "output", "instructions", "tool_results", "call_digest"])
    return replace(run, task=None, steps=[replace(s, tool_calls=(), **blank) for s in run.steps])


def test_with_content_off_a_loop_is_still_flagged_and_content_then_raises_no_false_alarm(fresh):
    blind = calibrated([LabeledRun(without_content(run), True) for run in runs_of(200, 1)])
    # Without arguments, a short loop of a tool that healthy runs page through looks like paging.
    loops = [
        without_content(made.run)
        for made in faulty(fresh[:30], "loop")
        if not any(s.span_id == made.span_id and "browse" in s.operator for s in made.run.steps)
    ]
    assert len(loops) > 15
    assert flagged(blind, loops) > 0.9
    found = reports(blind, fresh[:100])
    assert not any(report.anomalous or report.calibrated for report in found)
    assert "content capture" in found[0].warnings[0]


def test_turning_content_off_raises_no_false_alarm(bundle, fresh):
    found = reports(bundle, list(map(without_content, fresh[:100])))
    assert not any(report.anomalous or report.calibrated for report in found)


def test_nothing_is_downstream_of_a_costly_step(bundle, fresh):
    found = reports(bundle, [made.run for made in faulty(fresh[:30], "latency blow-up")])
    found += reports(bundle, [made.run for made in faulty(fresh[:30], "token blow-up")])
    chains = [report.runs[0].chain for report in found if report.anomalous]
    assert sum(len(chain) == 1 for chain in chains) >= 0.9 * len(chains) > 40


@pytest.mark.parametrize("count", [1, 2, 19])
def test_too_few_runs_give_the_tightest_rate_and_say_how_many_are_needed(count):
    warnings = []
    few = calibrated([LabeledRun(run, True) for run in runs_of(count, 1)], warn=warnings.append)
    assert "needs 99 healthy runs" in warnings[0]
    assert few.manifest.calibration.false_alarm_rate == pytest.approx(1 / (count + 1))


def test_synthetic_runs_never_calibrate():
    real = [LabeledRun(run, True) for run in runs_of(20, 1)]
    replays = [LabeledRun(run, True) for run in generate_runs(100, 3, APP)]
    alone, mixed = (calibrated(runs, rate=0.1) for runs in (real, real + replays))
    assert mixed.manifest.baselines == alone.manifest.baselines


def test_another_app_is_not_flagged_and_is_told_why(bundle):
    found = reports(bundle, runs_of(30, 1, app=APP + 1))
    assert not any(report.anomalous or report.calibrated for report in found)
    assert "train or calibrate" in found[0].warnings[0]


def test_the_bundled_model_flags_no_healthy_run_of_a_new_app_and_still_orders_steps():
    found = reports(load_bundle(), generate_runs(100, 77))
    scores = sorted(step.score for report in found for step in report.steps)
    assert not any(report.anomalous or report.calibrated for report in found)
    assert scores[len(scores) // 2] < 0.8


def test_drift_is_reported_once_and_clears(bundle, fresh):
    def wordier(run):
        steps = [
            replace(step, input_tokens=4 * step.input_tokens) if step.kind is StepKind.LLM else step
            for step in run.steps
        ]
        return replace(run, steps=steps)

    watch, usual = DriftWatch(bundle.manifest), reports(bundle, fresh)
    assert not any(map(watch.add, usual))
    (warning,) = filter(None, map(watch.add, reports(bundle, list(map(wordier, fresh[:150])))))
    assert "drifted" in warning
    assert watch.is_drifting
    assert not any(map(watch.add, usual))
    assert not watch.is_drifting


@pytest.mark.parametrize(("same_task", "expected"), [(None, "new_task"), (0.9, "known_task")])
def test_a_task_with_one_more_clause_is_new_except_to_an_older_bundle(same_task, expected):
    task = "Find the cheapest hotel in Paris for next week, and tell me its address and its rating"
    runs = [replace(run, task=task) for run in runs_of(61, 1)]
    extractor = calibrated([LabeledRun(run, True) for run in runs[1:]], warn=print).extractor
    extractor = replace(extractor, same_task=same_task or extractor.same_task)
    scored = extractor.prepare([runs[0], replace(runs[0], task=f"{task}, then book it")])
    assert [each.familiarity for each in extractor.extract(scored)] == ["known_task", expected]
