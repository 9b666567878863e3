"""Train a bundle with torch: the predictive model, or the paper's as a baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from otel_attribution.bundle import Bundle
from otel_attribution.otlp.fields import Warn
from otel_attribution.scoring.text.encoders import name_encoder
from otel_attribution.scoring.vae import VaeSpec
from otel_attribution.training.cross_validation import FOLDS, VaeLearner
from otel_attribution.training.examples import LabeledRun, prepare_examples
from otel_attribution.training.fitting import FitConfig, fit_bundle, fit_general_bundle
from otel_attribution.training.synthetic import generate_runs
from otel_attribution.training.vae.export import export
from otel_attribution.training.vae.train_loop import Schedule, fit_vae

Advance = Callable[[float], None]

_STAND_IN_RUNS = 400
_STAND_IN_EPOCHS = 5


@dataclass(frozen=True, slots=True)
class Configuration:
    spec: VaeSpec
    schedule: Schedule

    def learner(self, seed: int, advance: Advance) -> VaeLearner:
        # The batches are too small to gain from threads, and one thread repeats exactly.
        torch.set_num_threads(1)

        def advance_one(share: float) -> None:
            advance(share / (FOLDS + 1))

        return lambda runs: export(fit_vae(runs, self.spec, self.schedule, seed, advance_one))


CONFIGURATIONS = {
    "predictive": Configuration(VaeSpec(), Schedule()),
    "paper": Configuration(
        VaeSpec(encoder="minilm", predictive=False),
        Schedule(min_updates=1, max_updates=None, decay=False),
    ),
}


def train(
    runs: Sequence[LabeledRun],
    configuration: Configuration,
    recipe: FitConfig,
    warn: Warn,
    advance: Advance = lambda _: None,
) -> Bundle:
    """`advance` is told each share of the work as it is done."""
    spec = configuration.spec
    if not spec.predictive:
        recipe = _as_in_the_paper(recipe)
    if any(known.success is not False and not known.run.synthetic for known in runs):
        examples = prepare_examples(runs, name_encoder(spec.encoder))
        return fit_bundle(examples, configuration.learner(recipe.seed, advance), recipe, warn)
    warn(
        "no real run is healthy, so the model learns from synthetic runs and stays uncalibrated; "
        "add successful runs to calibrate it"
    )
    stand_ins = [LabeledRun(run, True) for run in generate_runs(_STAND_IN_RUNS, recipe.seed)]
    brief = replace(configuration.schedule, epochs=_STAND_IN_EPOCHS)
    return train_general(
        [*runs, *stand_ins], replace(configuration, schedule=brief), recipe, advance
    )


def train_general(
    runs: Sequence[LabeledRun], configuration: Configuration, recipe: FitConfig, advance: Advance
) -> Bundle:
    general = replace(configuration, spec=configuration.spec.model_copy(update={"general": True}))
    examples = prepare_examples(runs, name_encoder(general.spec.encoder))
    return fit_general_bundle(examples, general.learner(recipe.seed, advance), recipe)


def _as_in_the_paper(recipe: FitConfig) -> FitConfig:
    """The VAE's score alone orders the steps that do work, the earlier first."""
    ranker = {"vae": 1.0, "rare_vae": 1.0, "position": -0.1, "container": -100.0}
    return replace(recipe, ranker=ranker, refits_ranker=False, uses=ranker.__contains__)
