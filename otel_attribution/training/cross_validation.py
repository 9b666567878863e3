"""Extract each training run's features with models that were not fitted on it.

Each fold holds out some tasks whole and some runs of the other tasks. So a run is seen once as a
new task and once as a known one, and each case gets thresholds of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from otel_attribution.scoring.feature_extractor import FeatureExtractor, RunFeatures, content_of
from otel_attribution.scoring.run_index import MAX_RUNS, SAME_TASK, RunIndex
from otel_attribution.scoring.transition_counts import count_transitions
from otel_attribution.scoring.vae import Vae
from otel_attribution.scoring.vae_inputs import Indices, VaeInputs
from otel_attribution.training.examples import Example

FOLDS = 4
_BATCH_RUNS = 64
# Counts are cheap to refit, so each fold is split again for them. With half of a small set held
# out, a rare branch would look new, and lift the threshold.
_MAX_PARTS = 4
_PARTED_STEPS = 50_000

VaeLearner = Callable[[list[VaeInputs]], Vae]
Mask = NDArray[np.bool_]


@dataclass(slots=True)
class OutOfFoldExample:
    """An example, as a fold that held it out sees it."""

    example: Example
    features: RunFeatures
    fold: int


def _task_groups(examples: Sequence[Example]) -> Indices:
    """The same number for runs of the same task."""
    tasks = np.array([example.prepared.task for example in examples])
    groups = np.arange(len(tasks))
    representatives: list[int] = []
    for index, task in enumerate(tasks):
        similarity = tasks[representatives] @ task
        if representatives and similarity.max() >= SAME_TASK:
            groups[index] = representatives[int(similarity.argmax())]
        elif len(representatives) < MAX_RUNS:
            representatives.append(index)
    return groups


def fit_extractor(vae: Vae, healthy: Sequence[Example]) -> FeatureExtractor:
    real = [example.prepared for example in healthy if not example.synthetic]
    return FeatureExtractor(
        vae,
        RunIndex.of([run.sketch for run in real]),
        count_transitions([run.vae_inputs for run in real]),
        content_of(real),
    )


def cross_extract(
    examples: Sequence[Example], learn_vae: VaeLearner, seed: int, by_app: bool = False
) -> list[OutOfFoldExample]:
    """Each example at most once for each familiarity; `by_app` holds out whole apps."""
    rng, apps = np.random.default_rng(seed), [e.prepared.parsed.run.service or "" for e in examples]
    groups = np.unique(apps, return_inverse=True)[1] if by_app else _task_groups(examples)
    healthy = np.array([example.healthy for example in examples])
    as_new, as_known = _folds(groups, healthy, rng)
    steps = sum(len(example.prepared.parsed.steps) for example in examples)
    parts = min(max(_PARTED_STEPS // steps, 1), _MAX_PARTS)
    by_group = rng.integers(parts, size=groups.max() + 1)[groups]
    by_run = rng.integers(parts, size=len(groups))

    def without(held: Mask) -> list[Example]:
        # A single healthy run leaves nothing else to fit on.
        fitted = healthy & ~held if (healthy & ~held).any() else healthy
        return [examples[index] for index in np.flatnonzero(fitted).tolist()]

    held_out: dict[tuple[int, str], OutOfFoldExample] = {}
    for fold in range(FOLDS):
        new, known = as_new == fold, (as_known == fold) & (as_new != fold) & (not by_app)
        vae = learn_vae([e.prepared.vae_inputs for e in without(new | known)])
        if by_app:
            chosen = [(FeatureExtractor(vae, RunIndex.of([]), {}), new)]
        else:
            chosen = [
                (fit_extractor(vae, without(held)), held)
                for part in range(parts)
                for held in (known & (by_run == part), new & (by_group == part))
                if held.any()
            ]
            # Without counts, an extractor takes each run for one of a new app.
            chosen += [(replace(each, transition_counts={}), held & new) for each, held in chosen]
        for extractor, held in chosen:
            rows = np.flatnonzero(held).tolist()
            for start in range(0, len(rows), _BATCH_RUNS):
                batch = [examples[row] for row in rows[start : start + _BATCH_RUNS]]
                extracted = extractor.extract([example.prepared for example in batch])
                for example, features in zip(batch, extracted, strict=True):
                    key = id(example), features.familiarity
                    held_out.setdefault(key, OutOfFoldExample(example, features, fold))
    return list(held_out.values())


def _folds(groups: Indices, healthy: Mask, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """For each run, the fold that holds out its task, and the fold that holds it out alone."""
    as_new = _assign_folds(groups, healthy, rng)
    # Without its commonest task, an app with few kinds of task is another app.
    sizes = np.bincount(as_new[healthy], minlength=FOLDS)
    if sizes.min() == 0 or sizes.max() > healthy.sum() / 2:
        by_run = _assign_folds(np.arange(len(groups)), healthy, rng)
        return by_run, by_run
    elsewhere = (as_new + rng.integers(1, FOLDS, len(as_new))) % FOLDS
    return as_new, np.where(np.bincount(groups)[groups] == 1, as_new, elsewhere)


def _assign_folds(groups: Indices, healthy: Mask, rng: np.random.Generator) -> Indices:
    """A fold for each run, by group, with the groups that hold healthy runs spread evenly."""
    names, places = np.unique(groups, return_inverse=True)
    order = np.lexsort((rng.random(len(names)), -np.bincount(places, healthy)))
    return (np.argsort(order) % FOLDS)[places]
