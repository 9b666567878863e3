"""Telling real failures from successes, on a third of the tasks, after fitting on the others.

Each fit starts from a general detector that was fitted on the other apps alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from statistics import mean
from typing import NamedTuple

from benchmarks.accuracy import cases
from otel_attribution.attribution.verdict import reach_verdicts
from otel_attribution.bundle import Bundle, load_bundle
from otel_attribution.evaluation.metrics import auroc
from otel_attribution.scoring.text.encoders import name_encoder
from otel_attribution.training.cross_validation import VaeLearner
from otel_attribution.training.examples import Example, LabeledRun, prepare_examples
from otel_attribution.training.fitting import FitConfig, fit_bundle, starting_from
from otel_attribution.training.outcomes import fit_general_detector
from otel_attribution.training.train import CONFIGURATIONS

CORPORA = ("intercode-sql", "mint-reasoning", "sentinel-organic", "tau-retail", "tau2-airline")
CORPORA += ("workbench-gpt4",)
COUNTS = {"0": 0, "50": 50, "200": 200, "all": None}


class Result(NamedTuple):
    auroc: float
    failed_flagged: float
    false_alarms: float

    def __str__(self) -> str:
        return f"{self.auroc:.3f} / {self.failed_flagged:.0%} / {self.false_alarms:.1%}"


@dataclass
class App:
    fitted: list[Example]
    scored: list[Example]
    general: Bundle  # The bundled model, with a detector that was fitted without this app.

    def result(self, bundle: Bundle) -> Result:
        features = bundle.extractor.extract([example.prepared for example in self.scored])
        runs = [verdict.run for verdict in reach_verdicts(features, bundle.manifest, {})]
        failed, passed = (
            [run for run, each in zip(runs, self.scored, strict=True) if each.success is success]
            for success in (False, True)
        )
        area = auroc([run.score for run in failed], [run.score for run in passed])
        flagged = (mean(run.anomalous for run in side) for side in (failed, passed))
        return Result(area.value if area else 0.5, *flagged)

    def after(self, labels: int | None = None, learner: VaeLearner | None = None) -> Result:
        """Every run is fitted on, failed or not, and only the first `labels` are labelled."""
        examples = [replace(example) for example in self.fitted]
        for example in examples[len(examples) if labels is None else labels :]:
            example.success = example.prepared.parsed.run.success
        learner = learner or (lambda _: self.general.extractor.vae)
        config = starting_from(self.general.manifest)
        return self.result(fit_bundle(examples, learner, config, lambda _: None))


def rows(folder: Path, names: Sequence[str], trains: bool = False) -> Iterator[list[str]]:
    columns = ["bundled", *(f"{name} labels" for name in COUNTS)]
    yield ["app", "runs fitted", *(["`calibrate`", "`train`"] if trains else columns)]
    table = []
    for name, app in _apps(folder, names or CORPORA):
        if trains:
            learner = CONFIGURATIONS["predictive"].learner(0, lambda _: None)
            table.append([app.after(), app.after(learner=learner)])
        else:
            table.append([app.result(app.general), *map(app.after, COUNTS.values())])
        yield [name, str(len(app.fitted)), *map(str, table[-1])]
    yield ["mean", "", *(str(_mean(column)) for column in zip(*table, strict=True))]


def agentdojo_rows(folder: Path, names: Sequence[str]) -> Iterator[list[str]]:
    """The mean of three folds, from the declared weights, as the general detector has seen it."""
    corpus = cases.load(folder, names or ["agentdojo_*"])
    Random(0).shuffle(corpus)
    runs = [LabeledRun(case.trace.runs[0], case.label.success) for case in corpus]
    examples = dict(
        zip(map(id, corpus), prepare_examples(runs, name_encoder("table")), strict=True)
    )

    def prepared(part: list[cases.Case]) -> list[Example]:
        return [examples[id(case)] for case in part]

    yield ["tasks", "`calibrate`"]
    for name, by_task in (("unseen", True), ("seen in training", False)):
        results = [
            App(prepared(fitted), prepared(scored), _general([])).after()
            for fitted, scored in cases.folds(corpus, by_task)
        ]
        yield [name, str(_mean(results))]


def _mean(results: Sequence[Result]) -> Result:
    return Result(*map(mean, zip(*results, strict=True)))


def _general(others: list[Example]) -> Bundle:
    bundle, prior = load_bundle(), FitConfig().detector("new_app")
    bundle.manifest.detector_priors = {}
    detector = fit_general_detector(others, prior) if others else prior
    bundle.manifest.baselines["new_app"].detector = detector
    return bundle


def _apps(folder: Path, names: Sequence[str]) -> Iterator[tuple[str, App]]:
    splits = {
        name: [
            _examples(name, part) for part in next(cases.folds(cases.load(folder, [name]), True))
        ]
        for name in names
    }
    for name, (fitted, scored) in splits.items():
        others = [
            e for other in names if _app(other) != _app(name) for p in splits[other] for e in p
        ]
        yield name, App(fitted, scored, _general(others))


def _app(corpus: str) -> str:
    """Corpora whose names begin alike share tools, as tau-bench's do."""
    return corpus[:3]


def _examples(corpus: str, part: list[cases.Case]) -> list[Example]:
    runs = [LabeledRun(replace(c.trace.runs[0], service=corpus), c.label.success) for c in part]
    Random(0).shuffle(runs)
    return prepare_examples(runs, name_encoder("table"))
