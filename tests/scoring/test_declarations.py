"""Signals come and go without a new bundle."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import otel_attribution
from otel_attribution import analyze
from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import load_bundle, save_bundle
from otel_attribution.error_graph.symptoms import symptoms
from otel_attribution.schemas.steps import StepKind, Trace
from otel_attribution.scoring.feature_table import feature_table
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.training.examples import LabeledRun
from otel_attribution.training.fitting import calibrate, starting_from
from otel_attribution.training.synthetic import generate_runs
from tests.support.spans import agent, llm, outcome, tool, trace_of

FORMATS = Path(__file__).parents[1] / "formats"
OLD_BUNDLE, OLD_RUNS = FORMATS / "bundle-1", FORMATS / "runs.jsonl"
CATEGORY = "Poor Information Retrieval"


def stale_result(parsed):
    for index in parsed.calls:
        if (parsed.steps[index].output or "").endswith("!!"):
            yield StepEvidence(index, 1.0, "the result is stale")


@pytest.fixture
def declare(monkeypatch):
    def declare(detect=stale_result, **fields):
        monkeypatch.setitem(SIGNALS, detect.__name__, signal(CATEGORY, **fields)(detect))

    return declare


def report_on(analyzer, stale=("track",), **top_fields):
    """The tool calls are steps 2 and 4."""
    top = agent("support", task="Where is my order?", **top_fields)
    spans = [top]
    for name in ("track", "send_mail"):
        result = "fine!!" if name in stale else "fine"
        spans += [llm(top, calls={name: {}}), tool(top, name, {}, result=result)]
    return analyzer.analyze([trace_of([*spans, llm(top, reply="Shipped.")])])[0].report


def cause_of(report):
    return [step.role for step in report.steps].index("root_cause")


def healthy_runs(count, seed):
    return [replace(run, synthetic=False) for run in generate_runs(count, seed, 1)]


def made_stale(run):
    steps = list(run.steps)
    index = next(i for i, step in enumerate(steps) if step.kind is StepKind.TOOL and step.output)
    steps[index] = replace(steps[index], output=steps[index].output + "!!")
    return replace(run, steps=steps)


def calibrated(runs, success=True, warn=pytest.fail):
    base = load_bundle()
    config = replace(starting_from(base.manifest), rate=0.05)
    return calibrate([LabeledRun(run, success) for run in runs], base.extractor.vae, config, warn)


def reports(bundle, runs):
    return [found.report for found in Analyzer(bundle).analyze([Trace("", [r]) for r in runs])]


def scores(found):
    return [(r.anomalous, r.score, [step.score for step in r.steps]) for r in found]


def test_a_new_signal_is_reported_and_moves_no_score_of_an_old_bundle(declare):
    def any_step(parsed):
        return [StepEvidence(index, 1.0, "is a step") for index in range(len(parsed.steps))]

    before = analyze(OLD_RUNS, OLD_BUNDLE)
    declare(any_step, alarm_share=100.0, detector_prior=5.0)
    after = analyze(OLD_RUNS, OLD_BUNDLE)
    assert scores(after) == scores(before)
    for report in after:
        assert report.calibrated
        assert all("any_step" in [e.signal for e in step.evidence] for step in report.steps)


@pytest.mark.parametrize("model", [None, OLD_BUNDLE])
def test_a_new_hard_signal_flags_a_run_in_an_analyzer_that_is_already_in_use(declare, model):
    analyzer = Analyzer(model)
    assert not report_on(analyzer).anomalous
    declare(hard_weight=20)
    report = report_on(analyzer)
    assert (report.anomalous, report.score, cause_of(report)) == (True, 1.0, 2)
    assert (report.root_cause.category, report.root_cause.summary) == (
        CATEGORY,
        "the result is stale",
    )
    assert not report_on(analyzer, stale=()).anomalous


@pytest.mark.parametrize(("hard_weight", "cause"), [(10, 0), (40, 2)])
def test_the_higher_hard_weight_takes_precedence(declare, hard_weight, cause):
    declare(hard_weight=hard_weight)
    assert cause_of(report_on(Analyzer(), error="ValueError: no")) == cause


@pytest.mark.parametrize(("prior", "is_cause"), [(0.0, False), (8.0, True)])
def test_the_ranker_gives_a_new_signal_its_prior_weight(declare, prior, is_cause):
    declare(ranker_prior=prior)
    report = report_on(Analyzer(OLD_BUNDLE), events=[outcome(False)])
    assert (cause_of(report) == 2) is is_cause


def test_a_model_fitted_without_signals_gives_a_new_one_no_weight(declare):
    declare(ranker_prior=8.0)
    bundle = load_bundle()
    bundle.manifest.signals = []
    assert cause_of(report_on(Analyzer(bundle), events=[outcome(False)])) != 2


@pytest.mark.parametrize(("kind", "role"), [(None, None), ("after_failed_read", "downstream")])
def test_the_chain_links_a_new_signal_by_its_kind(declare, kind, role):
    def careless_write(parsed):
        yield StepEvidence(4, 1.0, "wrote on stale data")

    declare(hard_weight=20)
    declare(careless_write, kind=kind)
    assert report_on(Analyzer(OLD_BUNDLE)).steps[4].role == role


@pytest.mark.parametrize("is_symptom", [True, False])
def test_a_new_signal_is_an_event_for_the_error_graph_if_declared_so(declare, is_symptom):
    declare(is_symptom=is_symptom)
    found = symptoms(report_on(Analyzer()).steps[2])
    assert [piece.signal for piece in found] == ["stale_result"] * is_symptom


def test_calibration_learns_a_new_signal_and_the_bundle_outlives_it(declare, monkeypatch, tmp_path):
    declare(alarm_share=1.0, ranker_prior=2.0, detector_prior=0.25)
    save_bundle(calibrated(healthy_runs(60, 1)), tmp_path / "model")
    bundle, fresh = load_bundle(tmp_path / "model"), healthy_runs(20, 2)
    manifest, stale = bundle.manifest, list(map(made_stale, fresh))
    assert manifest.signals == list(SIGNALS)
    assert manifest.ranker["stale_result"] == 2.0
    assert {each.detector["stale_result"] for each in manifest.baselines.values()} == {0.25}
    assert {r.root_cause.summary for r in reports(bundle, stale)} == {"the result is stale"}

    before = reports(bundle, fresh)
    monkeypatch.undo()
    bundle = load_bundle(tmp_path / "model")
    assert scores(reports(bundle, fresh)) == scores(before)
    assert [r.anomalous for r in reports(bundle, stale)] == [r.anomalous for r in before]


def test_calibration_sets_aside_unlabelled_runs_with_new_hard_evidence(declare):
    declare(hard_weight=20)
    runs, warnings = healthy_runs(40, 1), []
    calibrated([*map(made_stale, runs[:5]), *runs[5:]], success=None, warn=warnings.append)
    assert int(warnings[0].split()[0]) >= 5


def test_an_old_bundle_knows_the_signals_that_it_has_tails_for(tmp_path):
    folder = shutil.copytree(OLD_BUNDLE, tmp_path / "model")
    stored = json.loads((folder / "manifest.json").read_text())
    assert "signals" not in stored
    del stored["baselines"]["new_app"]["tails"]["hedging"]
    (folder / "manifest.json").write_text(json.dumps(stored))
    unknown = load_bundle(folder).manifest.unknown_signals(feature_table())
    assert SIGNALS["hedging"] in unknown
    assert SIGNALS["crash"] not in unknown


def test_no_source_file_spells_out_the_name_of_a_signal():
    # A single word, such as "error", has other uses.
    quoted = re.compile('"(' + "|".join(name for name in SIGNALS if "_" in name) + ')"')
    files = Path(otel_attribution.__file__).parent.rglob("*.py")
    assert [file.name for file in files if quoted.search(file.read_text("utf-8"))] == []
