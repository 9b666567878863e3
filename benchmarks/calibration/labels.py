"""Telling real failures from successes, on tasks that were not fitted on, by number of labels.

Each fit starts from a general detector that was fitted without the app.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from otel_attribution.training.default_corpora import read_apps

from benchmarks.accuracy import cases
from benchmarks.accuracy.cases import Case
from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import Bundle, load_bundle
from otel_attribution.evaluation.metrics import auroc
from otel_attribution.scoring.text.encoders import name_encoder
from otel_attribution.training.examples import Example, LabeledRun, prepare_examples
from otel_attribution.training.fitting import FitConfig, calibrate, starting_from
from otel_attribution.training.outcomes import fit_general_detector
from otel_attribution.training.train import CONFIGURATIONS, train

CORPORA = ("intercode-sql", "mint-reasoning", "sentinel-organic", "tau-retail", "tau2-airline")
CORPORA += ("workbench-gpt4",)
COUNTS = {"0": 0, "50": 50, "200": 200, "all": None}
GENERAL_STEPS = 4000  # Of each corpus, for the general detector.
Fit = Callable[[list[LabeledRun]], Bundle]


class Result(NamedTuple):
    auroc: float
    failed_flagged: float
    false_alarms: float

    def __str__(self) -> str:
        return f"{self.auroc:.2f} / {self.failed_flagged:.0%} / {self.false_alarms:.1%}"


def untrained_rows(folder: Path, names: Sequence[str]) -> Iterator[list[str]]:
    general = _general_examples(folder)

    def results(corpus: list[Case]) -> Iterator[Result]:
        bundle = load_bundle()
        bundle.manifest.baselines["new_app"].detector = _detector_without(corpus, general)
        yield _result(corpus, _scores(bundle, corpus))

    names = names or (*CORPORA, "workbench-others", "swebench-mini")
    return _table(folder, names, ["the bundled model"], results)


def learning_curve_rows(folder: Path, names: Sequence[str]) -> Iterator[list[str]]:
    general = _general_examples(folder)

    def results(corpus: list[Case]) -> Iterator[Result]:
        fit = _calibrator(_config(corpus, general))
        return (_cross_validate(corpus, fit, count) for count in COUNTS.values())

    return _table(folder, names or CORPORA, [f"{name} labels" for name in COUNTS], results)


def train_rows(folder: Path, names: Sequence[str]) -> Iterator[list[str]]:
    general, model = _general_examples(folder), CONFIGURATIONS["predictive"]

    def results(corpus: list[Case]) -> Iterator[Result]:
        config = _config(corpus, general)
        yield _cross_validate(corpus, _calibrator(config))
        yield _cross_validate(corpus, lambda runs: train(runs, model, config, lambda _: None))

    return _table(folder, names or CORPORA, ["`calibrate`", "`train`"], results)


def _table(
    folder: Path,
    names: Sequence[str],
    columns: list[str],
    results: Callable[[list[Case]], Iterator[Result]],
) -> Iterator[list[str]]:
    yield ["app", "runs", *columns]
    table = []
    for name in names:
        corpus = cases.load(folder, [name])
        table.append(list(results(corpus)))
        yield [name, f"{len(corpus):,}", *map(str, table[-1])]
    means = [Result(*map(mean, zip(*column, strict=True))) for column in zip(*table, strict=True)]
    yield [
        "mean",
        "",
        *(str(each).replace(f"{each.auroc:.2f}", f"{each.auroc:.3f}", 1) for each in means),
    ]


def _general_examples(folder: Path) -> list[Example]:
    apps = read_apps(folder, 0, lambda _: None, GENERAL_STEPS)
    return prepare_examples([run for runs in apps.values() for run in runs], name_encoder("table"))


def _detector_without(corpus: list[Case], general: list[Example]) -> dict[str, float]:
    others = [each for each in general if each.prepared.parsed.run.service != corpus[0].app]
    return fit_general_detector(others, FitConfig().detector("new_app"))


def _config(corpus: list[Case], general: list[Example]) -> FitConfig:
    detectors = {"new_app": _detector_without(corpus, general)}
    return replace(starting_from(load_bundle().manifest), detectors=detectors)


def _calibrator(config: FitConfig) -> Fit:
    vae = load_bundle().extractor.vae
    return lambda runs: calibrate(runs, vae, config, lambda _: None)


def _cross_validate(corpus: list[Case], fit: Fit, labels: int | None = None) -> Result:
    """All the fitted runs are given, in random order, and only the first `labels` are labelled."""
    scored, scores = [], []
    for fitted, held_out in cases.folds(corpus, by_task=True):
        runs = cases.known(fitted)
        for each in runs[len(runs) if labels is None else labels :]:
            each.success, each.cause_weights = each.run.success, {}
        scored += held_out
        scores += _scores(fit(runs), held_out)
    return _result(scored, scores)


def _scores(bundle: Bundle, corpus: list[Case]) -> list[tuple[float, bool]]:
    analyses = Analyzer(bundle).stream(case.trace for case in corpus)
    return [(each.report.score, each.report.anomalous) for each in analyses]


def _result(corpus: list[Case], scores: list[tuple[float, bool]]) -> Result:
    failed, passed = (
        [score for case, score in zip(corpus, scores, strict=True) if case.label.success is success]
        for success in (False, True)
    )
    area = auroc([score for score, _ in failed], [score for score, _ in passed])
    assert area
    return Result(area.value, mean(flag for _, flag in failed), mean(flag for _, flag in passed))
