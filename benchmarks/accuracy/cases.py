"""Labelled runs, their folds, and training that fits each VAE only once."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from zlib import crc32

from otel_attribution.bundle import Bundle, load_bundle
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.steps import TEXT_LIMIT, Trace
from otel_attribution.scoring.vae import Vae
from otel_attribution.scoring.vae_inputs import VaeInputs
from otel_attribution.training.cross_validation import VaeLearner
from otel_attribution.training.examples import LabeledRun, label_runs
from otel_attribution.training.fitting import FitConfig, calibrate, starting_from
from otel_attribution.training.train import CONFIGURATIONS, Configuration, OnProgress, train

FOLDS = 3
VAES: dict[str, Vae] = {}


@dataclass(frozen=True)
class Case:
    corpus: str
    key: str
    task: str
    trace: Trace
    label: Label


class CachingConfiguration(Configuration):
    """Most ablations leave the VAE as it is, and fitting it takes most of the time."""

    def learner(self, seed: int, on_progress: OnProgress) -> VaeLearner:
        learn = super().learner(seed, on_progress)

        def cached(runs: list[VaeInputs]) -> Vae:
            digest = sha256(repr((self, seed)).encode())
            for run in runs:
                digest.update(run.context.tobytes() + run.usage.tobytes())
            if (key := digest.hexdigest()) not in VAES:
                VAES[key] = learn(runs)
            return VAES[key]

        return cached


def configuration(name: str = "predictive", **schedule: float) -> Configuration:
    chosen = CONFIGURATIONS[name]
    return CachingConfiguration(chosen.spec, replace(chosen.schedule, **schedule))


def load(folder: Path, patterns: Sequence[str], text_limit: int = TEXT_LIMIT) -> list[Case]:
    cases = []
    for path in (path for name in patterns for path in sorted(folder.glob(f"{name}.labels.jsonl"))):
        corpus = path.name.removesuffix(".labels.jsonl")
        lines = {line["trace_id"]: line for line in map(json.loads, path.read_text().splitlines())}
        for trace in load_traces([folder / f"{corpus}.otlp.jsonl"], print, text_limit):
            line = lines[trace.trace_id]
            cases.append(Case(corpus, line["key"], line["task"], trace, Label.model_validate(line)))
    return cases


def folds(cases: Sequence[Case], by_task: bool) -> Iterator[tuple[list[Case], list[Case]]]:
    """Cases to fit on, and cases to score."""
    places = [crc32((case.task if by_task else case.key).encode()) % FOLDS for case in cases]
    for fold in range(FOLDS):
        fitted = [case for case, place in zip(cases, places, strict=True) if place != fold]
        yield fitted, [case for case, place in zip(cases, places, strict=True) if place == fold]


def known(cases: Sequence[Case]) -> list[LabeledRun]:
    labels = {case.trace.trace_id: case.label for case in cases}
    return label_runs((case.trace for case in cases), labels, 0, lambda _: None)


def fit(
    runs: Sequence[LabeledRun],
    chosen: Configuration | None,
    uses: Callable[[str], bool] = lambda _: True,
) -> Bundle:
    """As `train --from-scratch` does, since the bundled ranker has seen these corpora.

    Without a configuration, as `calibrate` does.
    """
    if chosen is None:
        bundle = load_bundle()
        return calibrate(runs, bundle.extractor.vae, starting_from(bundle.manifest), lambda _: None)
    return train(runs, chosen, FitConfig(uses=uses), lambda _: None)
