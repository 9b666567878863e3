"""From examples to a bundle. Only the VAE needs torch, and that part is passed in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

import numpy as np

from otel_attribution._internal.errors import AttributionError
from otel_attribution.attribution.ranker_features import step_traits
from otel_attribution.bundle import Bundle, Calibration, Manifest, Provenance
from otel_attribution.otlp.fields import Warn
from otel_attribution.scoring.baseline import Baseline, Weights
from otel_attribution.scoring.feature_extractor import Familiarity, FeatureExtractor
from otel_attribution.scoring.run_index import RunIndex, is_recalled
from otel_attribution.scoring.vae import Vae
from otel_attribution.training import outliers, priors
from otel_attribution.training.calibration import Filter, fit_baseline, runs_needed
from otel_attribution.training.cross_validation import (
    OutOfFoldExample,
    VaeLearner,
    cross_observe,
    remember,
    task_groups,
)
from otel_attribution.training.examples import (
    Example,
    LabeledRun,
    polling_tools,
    prepare_examples,
)
from otel_attribution.training.linear import fit_ranker

DEFAULT_RATE = 0.01
RANKER_STIFFNESS = 1.5
_TASK_BOUND = ("action", "stop", "new_turn", "vae", "content", "names", "unusual_", "missing_")


@dataclass(frozen=True, slots=True)
class FitConfig:
    command: str = "train"
    rate: float = DEFAULT_RATE
    seed: int = 0
    ranker: Weights = field(default_factory=priors.RANKER.copy)
    detectors: dict[Familiarity, Weights] = field(default_factory=dict)
    prior: str | None = None  # The version of the bundle that those weights come from.
    refits_ranker: bool = True
    uses: Filter = lambda _: True

    def detector(self, acquaintance: Familiarity) -> Weights:
        return self.detectors.get(acquaintance, priors.DETECTOR)


def starting_from(manifest: Manifest) -> FitConfig:
    detectors = {name: baseline.detector for name, baseline in manifest.baselines.items()}
    detectors |= manifest.detector_priors
    return FitConfig(ranker=manifest.ranker, detectors=detectors, prior=manifest.version)


def calibrate(runs: Sequence[LabeledRun], vae: Vae, recipe: FitConfig, warn: Warn) -> Bundle:
    """Fit to one app around a VAE that stays as it is."""
    real = [known for known in runs if not known.run.synthetic]
    if all(known.success is False for known in real):
        raise AttributionError("no real run is healthy; calibration needs successful runs")
    return fit_bundle(prepare_examples(real, vae.embed_name), lambda _: vae, recipe, warn)


def fit_bundle(
    examples: Sequence[Example], learn_vae: VaeLearner, recipe: FitConfig, warn: Warn
) -> Bundle:
    """Fit to one app. Synthetic examples train the VAE, and nothing else."""

    polling = polling_tools(examples)
    outliers.mark_loops(examples, polling)
    outliers.set_aside_faults(examples)
    rng = np.random.default_rng(recipe.seed)
    views = cross_observe(examples, task_groups(examples), learn_vae, rng)
    views = [view for view in views if not view.example.synthetic]
    outliers.set_aside_outliers(_closest(views), examples, recipe.uses)
    if count := sum(example.set_aside for example in examples):
        warn(
            f"{count} unlabelled runs look faulty and were set aside, so their like will be "
            "flagged on top of the false-alarm rate; label any that are healthy"
        )
    views = [view for view in views if not view.example.set_aside]
    healthy = [example for example in examples if example.healthy]
    observer = remember(learn_vae([example.prepared.features for example in healthy]), healthy)
    baselines, rate = _fit_baselines(views, recipe, warn)
    calibration = Calibration(
        false_alarm_rate=rate, requested_rate=recipe.rate, polling_tools=polling
    )
    return assemble(examples, views, observer, baselines, calibration, recipe)


def fit_general_bundle(
    examples: Sequence[Example], learn_vae: VaeLearner, recipe: FitConfig
) -> Bundle:
    """Fit to apps at large, holding out whole apps, for use on apps that it has never seen."""

    apps = [example.prepared.reading.run.service or "" for example in examples]
    groups = np.unique(apps, return_inverse=True)[1]
    rng = np.random.default_rng(recipe.seed)
    views = cross_observe(examples, groups, learn_vae, rng, whole=True)
    # Failed runs come from other apps than the healthy, so the detector would learn the apps.
    healthy = [view for view in views if view.example.healthy]
    baseline = fit_baseline(healthy, recipe.detector("new_app"), recipe.rate, recipe.uses)
    baseline.thresholds = []
    vae = learn_vae([example.prepared.features for example in examples if example.healthy])
    observer = FeatureExtractor(vae, RunIndex.of([]), {})
    return assemble(examples, views, observer, {"new_app": baseline}, None, recipe)


def assemble(
    examples: Sequence[Example],
    views: Sequence[OutOfFoldExample],
    observer: FeatureExtractor,
    baselines: dict[Familiarity, Baseline],
    calibration: Calibration | None,
    recipe: FitConfig,
) -> Bundle:
    provenance = Provenance(
        command=recipe.command,
        package_version=version("otel-attribution"),
        seed=recipe.seed,
        prior=recipe.prior,
        healthy_runs=sum(example.healthy and not example.synthetic for example in examples),
        failed_runs=sum(example.success is False for example in examples),
        labelled_causes=sum(bool(example.blame) for example in examples),
        synthetic_runs=sum(example.synthetic for example in examples),
    )
    manifest = Manifest(
        provenance=provenance,
        calibration=calibration,
        vae=observer.vae.spec,
        ranker=_fit_ranker(views, baselines, recipe),
        baselines=baselines,
        habits=observer.habits,
        content=observer.content,
    )
    return Bundle(manifest, observer)


def _fit_baselines(
    views: Sequence[OutOfFoldExample], recipe: FitConfig, warn: Warn
) -> tuple[dict[Familiarity, Baseline], float]:
    """A baseline for each acquaintance, and the false-alarm rate that they can vouch for."""
    pooled = _closest(views)
    healthy = [view.example for view in pooled if view.example.healthy]
    needed = runs_needed(recipe.rate)
    if len(healthy) < needed:
        warn(
            f"a false-alarm rate of {recipe.rate:.2%} needs {needed} healthy runs; "
            f"{len(healthy)} give {1 / (len(healthy) + 1):.2%}, so that rate is used"
        )
    # Loops are flagged whatever their score, so healthy ones spend part of the rate.
    looping = sum(example.loops for example in healthy) / len(healthy)
    rate = max(recipe.rate - looping, recipe.rate / 2)
    baselines = {}
    kind: Familiarity
    for kind in ("known_task", "new_task", "new_app"):
        own = [view for view in views if view.observation.acquaintance == kind]
        count, uses = sum(view.example.healthy for view in own), recipe.uses
        if kind != "new_app" and count < needed:
            own = pooled
            if kind == "new_task" and count < len(healthy) / 2:
                uses = _task_blind(uses)
        baselines[kind] = fit_baseline(own, recipe.detector(kind), rate, uses)
    return baselines, max(recipe.rate, 1 / (len(healthy) + 1))


def _task_blind(uses: Filter) -> Filter:
    """Where new tasks were too few to learn from, being new must not count against a run."""
    return lambda name: uses(name) and not name.startswith(_TASK_BOUND) and not is_recalled(name)


def _closest(views: Sequence[OutOfFoldExample]) -> list[OutOfFoldExample]:
    """Each example's view with the best acquaintance: the one that its like will get in use."""
    order = ["new_app", "new_task", "known_task"]
    ranked = sorted(views, key=lambda view: order.index(view.observation.acquaintance))
    return list({id(view.example): view for view in ranked}.values())


def _fit_ranker(
    views: Sequence[OutOfFoldExample], baselines: dict[Familiarity, Baseline], recipe: FitConfig
) -> Weights:
    prior = {name: weight for name, weight in recipe.ranker.items() if recipe.uses(name)}
    traits, blame = [], []
    for view in _closest(views):
        if view.example.blame:
            seen = view.observation
            names, rows = step_traits(seen, baselines[seen.acquaintance].surprises(seen))
            traits.append(dict(zip(names, rows, strict=True)))
            blame.append(view.example.blame)
    if not blame or not recipe.refits_ranker:
        return prior
    used = sorted(filter(recipe.uses, set(prior).union(*traits)))
    return fit_ranker(traits, blame, used, prior, RANKER_STIFFNESS)
