"""Extract each training run's features with models that were not fitted on it.

Each fold holds out some tasks whole and some conversations of the others. So a run is seen once
as a new task and once as a known one, and each case gets thresholds of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from otel_attribution._internal.batching import batched
from otel_attribution.schemas.steps import Run
from otel_attribution.scoring.feature_extractor import FeatureExtractor, RunFeatures, content_of
from otel_attribution.scoring.known_names import KnownNames
from otel_attribution.scoring.run_index import MAX_RUNS, RunIndex
from otel_attribution.scoring.transition_counts import count_transitions
from otel_attribution.scoring.vae import Vae
from otel_attribution.scoring.vae_inputs import Indices, VaeInputs
from otel_attribution.training.examples import Example

FOLDS = 4
_BATCH_RUNS = 64
# Counts are cheap to refit, so each fold is split again for them. With half of a small set held
# out, a rare branch would look new, and lift the threshold.
_MAX_PARTS = 4
_PARTED_STEPS = 20_000
# Tasks this similar are held out together. Otherwise the thresholds for new tasks would rest on
# runs whose near copies were fitted on, and be too low.
_SIMILAR_TASK = 0.9

VaeLearner = Callable[[list[VaeInputs]], Vae]
Mask = NDArray[np.bool_]


@dataclass(slots=True)
class OutOfFoldExample:
    """An example, as a fold that held it out sees it."""

    example: Example
    features: RunFeatures
    fold: int


def mark_groups(examples: Sequence[Example]) -> None:
    """Number each example's conversation and its task, which is that of its earliest turn."""
    runs = [example.prepared.parsed.run for example in examples]
    openings = [_opening(run) for run in runs]
    continued = set(filter(None, openings))
    keys = [
        run.conversation_id or opening or (run.task if run.task in continued else None)
        for run, opening in zip(runs, openings, strict=True)
    ]
    sizes, turns = Counter(keys), defaultdict(list)
    for index, (key, example) in enumerate(zip(keys, examples, strict=True)):
        # An id that most runs share is a deployment's or a batch's, and would leave nothing to fit.
        turns[key if key and sizes[key] <= len(runs) / FOLDS else index].append(example)
    first = [min(own, key=lambda e: e.prepared.parsed.steps[0].start_ns) for own in turns.values()]
    for number, (own, group) in enumerate(zip(turns.values(), _task_groups(first), strict=True)):
        for example in own:
            example.conversation, example.task_group = number, int(group)


def _opening(run: Run) -> str | None:
    """Without an id, the user's first message tells which turns belong together."""
    earlier = run.history.messages if run.history else ()
    return next((message.text for message in earlier if message.role == "user"), None)


def _task_groups(examples: Sequence[Example]) -> Indices:
    tasks = np.array([example.prepared.task for example in examples])
    groups = np.arange(len(tasks))
    representatives: list[int] = []
    for index, task in enumerate(tasks):
        similarity = tasks[representatives] @ task
        if representatives and similarity.max() >= _SIMILAR_TASK:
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
        KnownNames.of([run.names for run in real]),
    )


def cross_extract(
    examples: Sequence[Example], learn_vae: VaeLearner, seed: int, by_app: bool = False
) -> list[OutOfFoldExample]:
    """Each example at most once for each familiarity; `by_app` holds out whole apps."""
    rng, apps = np.random.default_rng(seed), [e.prepared.parsed.run.service or "" for e in examples]
    conversations = np.array([example.conversation for example in examples])
    groups = np.array([example.task_group for example in examples])
    groups = np.unique(apps, return_inverse=True)[1] if by_app else groups
    healthy = np.array([example.healthy for example in examples])
    as_new, as_known = _folds(groups, conversations, healthy, rng)
    steps = sum(len(example.prepared.parsed.steps) for example in examples)
    parts = min(max(_PARTED_STEPS // steps, 1), _MAX_PARTS)
    by_group = rng.integers(parts, size=groups.max() + 1)[groups]
    by_run = rng.integers(parts, size=conversations.max() + 1)[conversations]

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
            # Where some tasks ask for a new tool by name, others need one without naming it. So
            # those runs must still raise the thresholds.
            chosen = [
                (replace(fit_extractor(vae, without(held)), allows_asked_tools=False), held)
                for part in range(parts)
                for held in (known & (by_run == part), new & (by_group == part))
                if held.any()
            ]
            # Without counts, an extractor takes each run for one of a new app.
            chosen.append((FeatureExtractor(vae, RunIndex.of([]), {}), new))
        for extractor, held in chosen:
            rows = np.flatnonzero(held).tolist()
            for batch in batched((examples[row] for row in rows), _BATCH_RUNS):
                extracted = extractor.extract([example.prepared for example in batch])
                for example, features in zip(batch, extracted, strict=True):
                    key = id(example), features.familiarity
                    held_out.setdefault(key, OutOfFoldExample(example, features, fold))
    return list(held_out.values())


def _folds(
    groups: Indices, conversations: Indices, healthy: Mask, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """For each run, the fold that holds out its task, and that for its conversation alone."""
    as_new = _assign_folds(groups, healthy, rng)
    # Without its commonest task, an app with few kinds of task is another app.
    sizes = np.bincount(as_new[healthy], minlength=FOLDS)
    if sizes.min() == 0 or sizes.max() > healthy.sum() / 2:
        by_conversation = _assign_folds(conversations, healthy, rng)
        return by_conversation, by_conversation
    elsewhere = (as_new + rng.integers(1, FOLDS, conversations.max() + 1)[conversations]) % FOLDS
    is_alone = np.bincount(groups)[groups] == np.bincount(conversations)[conversations]
    return as_new, np.where(is_alone, as_new, elsewhere)


def _assign_folds(groups: Indices, healthy: Mask, rng: np.random.Generator) -> Indices:
    """A fold for each run, by group, with the groups that hold healthy runs spread evenly."""
    names, places = np.unique(groups, return_inverse=True)
    order = np.lexsort((rng.random(len(names)), -np.bincount(places, healthy)))
    return (np.argsort(order) % FOLDS)[places]
