"""From examples to a bundle. Only the VAE needs torch, and that part is passed in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import get_args

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution.attribution.position_features import POSITION_PRIOR
from otel_attribution.attribution.ranker import ranker_prior
from otel_attribution.bundle import Bundle
from otel_attribution.scoring.baseline import Baseline, Weights
from otel_attribution.scoring.detector import RUN_PRIOR, detector_prior
from otel_attribution.scoring.feature_extractor import Familiarity, FeatureExtractor
from otel_attribution.scoring.feature_table import feature_table
from otel_attribution.scoring.manifest import Calibration, Manifest, Provenance
from otel_attribution.scoring.residuals import RESIDUALS
from otel_attribution.scoring.run_index import FEATURE_PREFIX, RunIndex
from otel_attribution.scoring.vae import Vae
from otel_attribution.training import cross_validation, outliers
from otel_attribution.training.calibration import Filter, fit_baseline, runs_needed
from otel_attribution.training.cross_validation import OutOfFoldExample, VaeLearner
from otel_attribution.training.examples import (
    Example,
    LabeledRun,
    mark_hard_evidence,
    prepare_examples,
)
from otel_attribution.training.ranker_fitting import fit_ranking

DEFAULT_RATE = 0.01
_TASK_BOUND = {each.name for each in RESIDUALS if each.kind != "cost"}


@dataclass(frozen=True, slots=True)
class FitConfig:
    command: str = "train"
    rate: float = DEFAULT_RATE
    seed: int = 0
    ranker: Weights = field(
        default_factory=lambda: POSITION_PRIOR | ranker_prior(feature_table().features.values())
    )
    confidence: Weights = field(default_factory=dict)
    detectors: dict[Familiarity, Weights] = field(default_factory=dict)
    prior: str | None = None  # The version of the bundle that those weights come from.
    refits_ranker: bool = True
    uses: Filter = lambda _: True

    def detector(self, familiarity: Familiarity) -> Weights:
        unfitted = RUN_PRIOR | detector_prior(feature_table().features.values())
        return self.detectors.get(familiarity, unfitted)

    def uses_without_task(self, name: str) -> bool:
        """Where new tasks were too few to learn from, being new must not count against a run."""
        return self.uses(name) and name not in _TASK_BOUND and not name.startswith(FEATURE_PREFIX)


def starting_from(manifest: Manifest) -> FitConfig:
    """A bundle's weights, and the declared priors of the signals that it does not know."""
    unknown = manifest.unknown_signals(feature_table())
    stored = {name: each.detector for name, each in manifest.baselines.items()}
    stored |= manifest.detector_priors
    return FitConfig(
        ranker=ranker_prior(unknown) | manifest.ranker,
        confidence=manifest.confidence,
        detectors={name: detector_prior(unknown) | weights for name, weights in stored.items()},
        prior=manifest.version,
    )


def calibrate(runs: Sequence[LabeledRun], vae: Vae, config: FitConfig, warn: Warn) -> Bundle:
    """Fit to one app around a VAE that stays as it is."""
    real = [labeled for labeled in runs if not labeled.run.synthetic]
    if all(labeled.success is False for labeled in real):
        raise AttributionError("no real run is healthy; calibration needs successful runs")
    return fit_bundle(prepare_examples(real, vae.embed_name), lambda _: vae, config, warn)


def fit_bundle(
    examples: Sequence[Example], learn_vae: VaeLearner, config: FitConfig, warn: Warn
) -> Bundle:
    """Fit to one app. Synthetic examples train the VAE, and nothing else."""
    polling = mark_hard_evidence(examples)
    outliers.set_aside_faults(examples)
    held_out = cross_validation.cross_extract(examples, learn_vae, config.seed)
    held_out = [each for each in held_out if not each.example.synthetic]
    outliers.set_aside_outliers(_most_familiar(held_out), examples, config.uses)
    if count := sum(example.set_aside for example in examples):
        warn(
            f"{count} unlabelled runs look faulty and were set aside, so their like will be "
            "flagged on top of the false-alarm rate; label any that are healthy"
        )
    held_out = [each for each in held_out if not each.example.set_aside]
    healthy = [example for example in examples if example.healthy]
    vae = learn_vae([example.prepared.vae_inputs for example in healthy])
    baselines, rate = _fit_baselines(held_out, config, warn)
    extractor = cross_validation.fit_extractor(vae, healthy)
    bundle = _assemble(examples, held_out, extractor, baselines, config)
    bundle.manifest.calibration = Calibration(
        false_alarm_rate=rate, requested_rate=config.rate, polling_tools=polling
    )
    return bundle


def fit_general_bundle(
    examples: Sequence[Example], learn_vae: VaeLearner, config: FitConfig
) -> Bundle:
    """Fit to apps at large, holding out whole apps, for use on apps that it has never seen."""
    held_out = cross_validation.cross_extract(examples, learn_vae, config.seed, by_app=True)
    # Failed runs come from other apps than the healthy, so the detector would learn the apps.
    healthy = [each for each in held_out if each.example.healthy]
    baseline = fit_baseline(healthy, config.detector("new_app"), config.rate, config.uses)
    baseline.thresholds = []
    vae = learn_vae([example.prepared.vae_inputs for example in examples if example.healthy])
    extractor = FeatureExtractor(vae, RunIndex.of([]), {})
    return _assemble(examples, held_out, extractor, {"new_app": baseline}, config)


def _assemble(
    examples: Sequence[Example],
    held_out: Sequence[OutOfFoldExample],
    extractor: FeatureExtractor,
    baselines: dict[Familiarity, Baseline],
    config: FitConfig,
) -> Bundle:
    provenance = Provenance(
        command=config.command,
        package_version=version("otel-attribution"),
        seed=config.seed,
        prior=config.prior,
        healthy_runs=sum(example.healthy and not example.synthetic for example in examples),
        failed_runs=sum(example.success is False for example in examples),
        labelled_causes=sum(bool(example.cause_weights) for example in examples),
        synthetic_runs=sum(example.synthetic for example in examples),
    )
    labelled = _most_familiar(held_out) if config.refits_ranker else []
    ranker, confidence = fit_ranking(
        labelled, baselines, config.ranker, config.confidence, config.uses
    )
    manifest = Manifest(
        provenance=provenance,
        calibration=None,
        vae=extractor.vae.spec,
        ranker=ranker,
        confidence=confidence,
        baselines=baselines,
        habits=extractor.transition_counts,
        content=extractor.content,
        signals=[s.name for s in examples[0].prepared.table.signals if config.uses(s.name)],
    )
    return Bundle(manifest, extractor)


def _fit_baselines(
    held_out: Sequence[OutOfFoldExample], config: FitConfig, warn: Warn
) -> tuple[dict[Familiarity, Baseline], float]:
    """A baseline for each familiarity, and the false-alarm rate that the runs support."""
    pooled = _most_familiar(held_out)
    healthy = [each.example for each in pooled if each.example.healthy]
    needed = runs_needed(config.rate)
    if len(healthy) < needed:
        warn(
            f"a false-alarm rate of {config.rate:.2%} needs {needed} healthy runs; "
            f"{len(healthy)} give {1 / (len(healthy) + 1):.2%}, so that rate is used"
        )
    # Hard evidence flags a run whatever its score, so healthy runs with it spend part of the rate.
    spent = sum(example.has_hard_evidence for example in healthy) / len(healthy)
    rate = max(config.rate - spent, config.rate / 2)
    baselines = {}
    for familiarity in get_args(Familiarity):
        own = [each for each in held_out if each.features.familiarity == familiarity]
        count, uses = sum(each.example.healthy for each in own), config.uses
        if familiarity != "new_app" and count < needed:
            own = pooled
            if familiarity == "new_task" and count < len(healthy) / 2:
                uses = config.uses_without_task
        baselines[familiarity] = fit_baseline(own, config.detector(familiarity), rate, uses)
    return baselines, max(config.rate, 1 / (len(healthy) + 1))


def _most_familiar(held_out: Sequence[OutOfFoldExample]) -> list[OutOfFoldExample]:
    """Each example once, at its highest familiarity: the one that such a run will get in use."""
    ranked = sorted(held_out, key=lambda e: -get_args(Familiarity).index(e.features.familiarity))
    return list({id(each.example): each for each in ranked}.values())
