"""Build the bundled default model.

Run as `python -m otel_attribution.training.default CORPORA`. The folder holds, for each corpus,
`NAME.otlp.jsonl` and `NAME.labels.jsonl`, as `benchmarks.datasets` writes them.
"""

from dataclasses import replace
from pathlib import Path
from random import Random

import click

from otel_attribution.bundle import DEFAULT_BUNDLE, Bundle, save_bundle
from otel_attribution.ingest.files.labels import read_labels
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.schemas.steps import Run
from otel_attribution.training.examples import LabeledRun, label_runs
from otel_attribution.training.fitting import FitConfig
from otel_attribution.training.synthetic import generate_runs
from otel_attribution.training.synthetic.faults import FAULTS, inject
from otel_attribution.training.train import CONFIGURATIONS, train, train_general

SEED = 0
SYNTHETIC_RUNS = 1200
MAX_UPDATES = 1500
# A swallowed error often leads to an invented value, and the ranker needs cases to tell which led.
RUNS_PER_FAULT = dict.fromkeys(FAULTS, 10) | {"swallowed error": 80}
SOURCES = [
    "Who&When (ag2ai/Agents_Failure_Attribution, MIT), labelled by its authors' annotators: "
    "the ranker only.",
    "tau-bench retail runs from AgentRx (microsoft/AgentRx, MIT), labelled by its authors.",
    "AgentDojo's published runs (MIT), with the outcomes of its task checkers.",
    "Synthetic runs from this project's generator, some with injected faults for the ranker. "
    "They are the only source of token counts and timings.",
]


def build(folder: Path) -> Bundle:
    corpora = [_read(file) for file in sorted(folder.glob("*.otlp.jsonl"))]
    if not corpora:
        raise click.UsageError(f"{folder} holds no *.otlp.jsonl files")
    configuration = CONFIGURATIONS["predictive"]
    # A corpus of failures alone would teach the detector that its kind of app always fails.
    mixed = [labeled for runs in corpora if any(k.success for k in runs) for labeled in runs]
    Random(SEED).shuffle(mixed)
    fitted = train(mixed, configuration, FitConfig(seed=SEED), click.echo).manifest.baselines
    detectors = {kind: baseline.detector for kind, baseline in fitted.items()}
    del detectors["new_app"]["no_calls"]  # Every task in the corpora needs a tool; not every app's.

    synthetic = generate_runs(SYNTHETIC_RUNS, SEED)
    runs = [labeled for runs in corpora for labeled in runs]
    runs += [LabeledRun(run, success=True) for run in synthetic] + _faulty(synthetic)
    fit_config = FitConfig(command=f"python -m {__spec__.name}", seed=SEED, detectors=detectors)
    longer = replace(
        configuration, schedule=replace(configuration.schedule, max_updates=MAX_UPDATES)
    )
    bundle = train_general(runs, longer, fit_config, lambda _: None)
    bundle.manifest.detector_priors = detectors
    bundle.manifest.provenance.sources = SOURCES
    return bundle


def _read(file: Path) -> list[LabeledRun]:
    name = file.name.removesuffix(".otlp.jsonl")
    labels = read_labels(file.with_name(f"{name}.labels.jsonl"))
    runs = label_runs(load_traces([file], click.echo), labels, SEED, click.echo)
    for labeled in runs:
        labeled.run.service = name
        for step in labeled.run.steps:
            step.end_ns = step.start_ns  # The logs hold no timings; the spans' are made up.
    return runs


def _faulty(runs: list[Run]) -> list[LabeledRun]:
    """The corpora hold few operational faults, so a ranker fitted on them alone misses these."""
    rng, faulty = Random(SEED), []
    for fault, count in RUNS_PER_FAULT.items():
        for run in rng.sample(runs, count):
            if injection := inject(run, fault, rng):
                ids = [step.span_id for step in injection.run.steps]
                faulty.append(LabeledRun(injection.run, False, {ids.index(injection.span_id): 1.0}))
    return faulty


@click.command()
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(corpora: Path) -> None:
    """Train the default model on the public corpora and synthetic runs."""
    save_bundle(build(corpora), DEFAULT_BUNDLE)


if __name__ == "__main__":
    main()
