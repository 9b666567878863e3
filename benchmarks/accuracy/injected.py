"""Operational faults, injected into successful runs that the model was not fitted on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from benchmarks.accuracy import cases
from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import Bundle
from otel_attribution.schemas.report import Report
from otel_attribution.schemas.steps import Run, Trace
from otel_attribution.training.examples import LabeledRun
from otel_attribution.training.synthetic import generate_runs
from otel_attribution.training.synthetic.faults import FAULTS, inject

# One of each of the generator's shapes.
APPS = list(range(700, 707))
TRAINING_RUNS, TEST_RUNS = 300, 200
RUNS_PER_FAULT = 60


@dataclass
class FaultResults:
    flagged: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    first: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    false_alarms: list[float] = field(default_factory=list)

    def add(self, bundle: Bundle, held_out: Sequence[Run], rng: Random) -> None:
        self.false_alarms += [report.anomalous for report in reports(bundle, held_out)]
        for fault in FAULTS:
            chosen = rng.sample(held_out, min(RUNS_PER_FAULT, len(held_out)))
            made = (inject(run, fault, rng, _tools(held_out, run)) for run in chosen)
            injections = [injection for injection in made if injection]
            found = reports(bundle, [injection.run for injection in injections])
            for injection, report in zip(injections, found, strict=True):
                top = min(report.steps, key=lambda step: step.rank)
                self.flagged[fault].append(report.anomalous)
                self.first[fault].append(top.span_id in injection.span_ids)


def reports(bundle: Bundle, runs: Sequence[Run]) -> list[Report]:
    return [found.report for found in Analyzer(bundle).analyze([Trace("", [run]) for run in runs])]


def generated_apps(apps: Sequence[int] = APPS) -> Iterator[tuple[list[LabeledRun], list[Run]]]:
    """For each app, unlabelled runs to fit on, and runs to score."""
    for app in apps:
        fitted, held_out = generate_runs(TRAINING_RUNS, 1, app), generate_runs(TEST_RUNS, 2, app)
        yield [LabeledRun(replace(run, synthetic=False), None) for run in fitted], held_out


def real_apps(corpus: list[cases.Case]) -> Iterator[tuple[list[LabeledRun], list[Run]]]:
    for fitted, held_out in cases.folds([case for case in corpus if case.label.success], False):
        runs = [run for case in held_out for run in case.trace.runs]
        services = (case.corpus for case in held_out for _ in case.trace.runs)
        yield (
            cases.known(fitted),
            [replace(r, service=s) for r, s in zip(runs, services, strict=True)],
        )


def _tools(runs: Sequence[Run], like: Run) -> list:
    return [step for run in runs[::5] if run.service == like.service for step in run.steps]
