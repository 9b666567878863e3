"""Train a bundle with torch: the predictive model, or the paper's as a baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from otel_attribution._internal.errors import Warn
from otel_attribution.bundle import Bundle
from otel_attribution.scoring.text.encoders import name_encoder
from otel_attribution.scoring.vae import VaeSpec
from otel_attribution.training.cross_validation import FOLDS, VaeLearner
from otel_attribution.training.examples import LabeledRun, prepare_examples
from otel_attribution.training.fitting import FitConfig, fit_bundle, fit_general_bundle
from otel_attribution.training.synthetic import generate_runs
from otel_attribution.training.vae.export import export
from otel_attribution.training.vae.train_loop import Schedule, fit_vae

OnProgress = Callable[[float], None]

_SYNTHETIC_RUNS = 400
_SYNTHETIC_EPOCHS = 5


@dataclass(frozen=True, slots=True)
class Configuration:
    spec: VaeSpec
    schedule: Schedule

    def learner(self, seed: int, on_progress: OnProgress) -> VaeLearner:
        # The batches are too small to gain from threads, and one thread repeats exactly.
        torch.set_num_threads(1)
        return lambda runs: export(
            fit_vae(runs, self.spec, self.schedule, seed, lambda s: on_progress(s / (FOLDS + 1)))
        )


CONFIGURATIONS = {
    "predictive": Configuration(VaeSpec(), Schedule()),
    "paper": Configuration(
        VaeSpec(encoder="minilm", predictive=False),
        Schedule(min_updates=1, max_updates=None, decay=False),
    ),
}


def train(
    runs: Sequence[LabeledRun],
    model: Configuration,
    config: FitConfig,
    warn: Warn,
    on_progress: OnProgress = lambda _: None,
) -> Bundle:
    """`on_progress` is called with each finished share of the work."""
    spec = model.spec
    if not spec.predictive:
        # In the paper, the VAE's score alone orders the steps that do work, the earlier first.
        ranker = {"vae": 1.0, "rare_vae": 1.0, "position": -0.1, "container": -100.0}
        config = replace(config, ranker=ranker, refits_ranker=False, uses=ranker.__contains__)
    if any(labeled.success is not False and not labeled.run.synthetic for labeled in runs):
        examples = prepare_examples(runs, name_encoder(spec.encoder))
        return fit_bundle(examples, model.learner(config.seed, on_progress), config, warn)
    warn(
        "no real run is healthy, so the model learns from synthetic runs and stays uncalibrated; "
        "add successful runs to calibrate it"
    )
    synthetic = [LabeledRun(run, True) for run in generate_runs(_SYNTHETIC_RUNS, config.seed)]
    brief = replace(model.schedule, epochs=_SYNTHETIC_EPOCHS)
    return train_general([*runs, *synthetic], replace(model, schedule=brief), config, on_progress)


def train_general(
    runs: Sequence[LabeledRun], model: Configuration, config: FitConfig, on_progress: OnProgress
) -> Bundle:
    general = replace(model, spec=model.spec.model_copy(update={"general": True}))
    examples = prepare_examples(runs, name_encoder(general.spec.encoder))
    return fit_general_bundle(examples, general.learner(config.seed, on_progress), config)
