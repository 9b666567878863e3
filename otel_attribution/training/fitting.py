"""From examples to a bundle. Only the VAE needs torch, and that part is passed in."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import get_args

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution._internal.text import plural
from otel_attribution.attribution.position_features import POSITION_PRIOR
from otel_attribution.attribution.ranker import ranker_prior
from otel_attribution.bundle import Bundle
from otel_attribution.scoring.baseline import Baseline, Weights
from otel_attribution.scoring.detector import RUN_PRIOR, detector_prior
from otel_attribution.scoring.feature_extractor import Familiarity, FeatureExtractor
from otel_attribution.scoring.feature_table import feature_table
from otel_attribution.scoring.manifest import Calibration, DailyHighs, Manifest, Provenance
from otel_attribution.scoring.residuals import PATH_RESIDUALS
from otel_attribution.scoring.run_index import FEATURE_PREFIX, RunIndex
from otel_attribution.scoring.text_model import TEXT_SCORE
from otel_attribution.scoring.vae import Vae
from otel_attribution.training import cross_validation, incidents, outcomes, outliers, trouble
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
_TASK_BOUND = {each.name for each in PATH_RESIDUALS}
_LISTED_RUNS = 20
_MIN_OWN_RUNS = 20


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
        general = self.detectors.get("new_app", unfitted)
        return self.detectors.get(familiarity, unfitted | general)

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


def calibrate(
    runs: Sequence[LabeledRun],
    vae: Vae,
    config: FitConfig,
    warn: Warn,
    no_worse_than: Bundle | None = None,
) -> Bundle:
    """Fit to one app around a VAE that stays as it is."""
    real = [labeled for labeled in runs if not labeled.run.synthetic]
    examples = prepare_examples(real, vae.embed_name)
    highs: DailyHighs = {}
    if no_worse_than and examples and (old := no_worse_than.manifest.calibration):
        trouble.mark_old_verdicts(examples, no_worse_than, vae.spec.encoder)
        trouble.refuse_worse(examples, no_worse_than.manifest, old)
        trouble.refuse_too_few(examples, no_worse_than.manifest, config.rate)
        highs = old.daily_highs
    if not any(example.healthy for example in examples):
        raise AttributionError("no real run is healthy; calibration needs successful runs")
    return fit_bundle(examples, lambda _: vae, config, warn, highs)


def fit_bundle(
    examples: Sequence[Example],
    learn_vae: VaeLearner,
    config: FitConfig,
    warn: Warn,
    earlier_highs: DailyHighs | None = None,
) -> Bundle:
    """Fit to one app. Synthetic examples train the VAE, and nothing else."""
    calibration = Calibration(false_alarm_rate=config.rate, requested_rate=config.rate)
    cross_validation.mark_groups(examples)
    mark_hard_evidence(examples, calibration)
    calibration.trouble = trouble.shares(examples)
    outliers.set_aside_faults(examples, calibration)
    held_out = cross_validation.cross_extract(examples, learn_vae, config.seed)
    held_out = [each for each in held_out if not each.example.synthetic]
    each_once = _most_familiar(held_out)
    calibration.daily_highs = incidents.set_aside_costly(
        each_once, earlier_highs or {}, config.uses
    )
    outliers.set_aside_outliers(each_once, examples, config.uses)
    held_out = [each for each in held_out if not each.example.set_aside]
    outcomes.choose_lessons(examples)
    text_model = outcomes.fit_text_model(held_out) if config.uses(TEXT_SCORE) else None
    healthy = [example for example in examples if example.healthy]
    vae = learn_vae([example.prepared.vae_inputs for example in healthy])
    baselines, calibration.false_alarm_rate = _fit_baselines(held_out, config, warn)
    redacts = any(example.prepared.parsed.run.redacted for example in examples)
    extractor = cross_validation.fit_extractor(vae, healthy)
    extractor = replace(extractor, redacts=redacts, text_model=text_model)
    bundle = _assemble(examples, held_out, extractor, baselines, config)
    bundle.manifest.calibration = calibration
    if aside := bundle.manifest.provenance.set_aside:
        warn(
            f"{plural(len(aside), 'unlabelled run')} looked faulty, so their like will be flagged "
            "on top of the false-alarm rate; label any that are healthy. Set aside, by trace id: "
            + ", ".join(f"{trace} ({reason})" for trace, reason in aside[:_LISTED_RUNS])
            + " and the rest in the bundle's README.md" * (len(aside) > _LISTED_RUNS)
        )
    return bundle


def fit_general_bundle(
    examples: Sequence[Example], learn_vae: VaeLearner, config: FitConfig
) -> Bundle:
    """Fit to apps at large, holding out whole apps, for use on apps that it has never seen."""
    held_out = cross_validation.cross_extract(examples, learn_vae, config.seed, by_app=True)
    detector = outcomes.fit_general_detector(examples, config.detector("new_app"))
    healthy = [each for each in held_out if each.example.healthy]
    baseline = fit_baseline(healthy, detector, None, config.uses)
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
        set_aside=[(e.trace_id, e.set_aside) for e in examples if e.set_aside],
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
        known_names=extractor.known_names,
        redacted=extractor.redacts,
        same_task=extractor.same_task,
        signals=[s.name for s in examples[0].prepared.table.signals if config.uses(s.name)],
    )
    return Bundle(manifest, extractor)


def _fit_baselines(
    held_out: Sequence[OutOfFoldExample], config: FitConfig, warn: Warn
) -> tuple[dict[Familiarity, Baseline], float]:
    """A baseline for each familiarity, and the false-alarm rate that the runs support."""
    pooled = _most_familiar(held_out)
    healthy = [each.example for each in pooled if each.example.healthy]
    needed, count = runs_needed(config.rate), len({example.conversation for example in healthy})
    if count < needed:
        unit = "runs" if count == len(healthy) else "conversations"
        warn(
            f"a false-alarm rate of {config.rate:.2%} needs {needed} healthy {unit}; "
            f"{count} support only {1 / (count + 1):.2%}, so record more"
        )
    # Hard evidence flags a run whatever its score, so healthy runs with it spend part of the rate.
    spent = sum(example.has_hard_evidence for example in healthy) / len(healthy)
    rate = max(config.rate - spent, config.rate / 2)
    common = fit_baseline(pooled, config.detector("known_task"), rate, config.uses)
    baselines: dict[Familiarity, Baseline] = {}
    for familiarity in get_args(Familiarity):
        own = [each for each in held_out if each.features.familiarity == familiarity]
        own_count, prior = sum(e.example.healthy for e in own), config.detector(familiarity)
        if familiarity == "new_app":
            baselines[familiarity] = fit_baseline(own, prior, None, config.uses)
        elif own_count >= max(needed, _MIN_OWN_RUNS):
            baselines[familiarity] = fit_baseline(own, prior, rate, config.uses, common)
        elif familiarity == "new_task" and own_count < len(healthy) / 2:
            uses = config.uses_without_task
            baselines[familiarity] = fit_baseline(pooled, prior, rate, uses, common)
        else:
            baselines[familiarity] = common
    return baselines, max(config.rate, 1 / (count + 1))


def _most_familiar(held_out: Sequence[OutOfFoldExample]) -> list[OutOfFoldExample]:
    """Each example once, at its highest familiarity: the one that such a run will get in use."""
    ranked = sorted(held_out, key=lambda e: -get_args(Familiarity).index(e.features.familiarity))
    return list({id(each.example): each for each in ranked}.values())
