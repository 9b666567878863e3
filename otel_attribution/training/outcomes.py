"""Learn from outcomes: the text model and the detector for one app, and the detector for any."""

from collections import defaultdict
from collections.abc import Sequence
from math import log

import numpy as np

from otel_attribution.scoring.baseline import Weights
from otel_attribution.scoring.run_shape import GENERAL
from otel_attribution.scoring.surprise import Reals
from otel_attribution.scoring.text.encoders import Floats
from otel_attribution.scoring.text_model import (
    FIELDS,
    TEXT_SCORE,
    WIDTH,
    Terms,
    TextModel,
    term_values,
)
from otel_attribution.scoring.vae_inputs import Indices
from otel_attribution.training.cross_validation import Mask, OutOfFoldExample
from otel_attribution.training.examples import Example
from otel_attribution.training.linear import as_matrix, fit_with_bias

# With fewer failed runs than this, the detector stays as its prior.
MIN_FAILED_RUNS = 5
# The text model's time and memory grow faster than its number of runs.
MAX_TEXT_RUNS = 3000
# A term of one conversation alone predicts nothing, and a bundle should hold no trace of it.
_MIN_CONVERSATIONS = 2
_TEXT_L2 = 2.0
_TEXT_GAIN = 4.0  # From a share of failures to about its log odds.
_BLOCK_COLUMNS = 4096
_DETECTOR_L2S = (30.0, 100.0, 300.0)
_GENERAL_L2 = 0.15  # For each app.
_MIN_SPREAD = 0.1
_TEXT_SPREAD = 0.2  # Its score is fitted already, so its weight is held less than the others.


def choose_lessons(examples: Sequence[Example]) -> None:
    """Mark the runs whose outcomes are learned from.

    Unlabelled runs hide failures, so they stand in for successes only where those are few.
    """
    real = [example for example in examples if not example.synthetic and not example.set_aside]
    failed, passed = ([e for e in real if e.success is outcome] for outcome in (False, True))
    stand_ins = [e for e in real if e.success is None][: max(5 * len(failed) - 10 * len(passed), 0)]
    if len(failed) >= MIN_FAILED_RUNS and (passed or stand_ins):
        for example in (*failed, *passed, *stand_ins):
            example.is_lesson = True


def fit_text_model(held_out: Sequence[OutOfFoldExample]) -> TextModel | None:
    """Ridge regression. It gives each run of `held_out` the score of a model fitted without it.

    In the dual form, the inverse of one matrix gives those scores for any group of runs.
    """
    lessons = list({id(e.example): e.example for e in held_out if e.example.is_lesson}.values())
    if not lessons:
        return None
    # The rarer outcome is the last to be left out.
    is_failure_rare = 2 * sum(not example.healthy for example in lessons) < len(lessons)
    rare = [example for example in lessons if example.healthy != is_failure_rare]
    common = [example for example in lessons if example.healthy == is_failure_rare]
    lessons = (rare[: MAX_TEXT_RUNS // 2] + common)[:MAX_TEXT_RUNS]
    terms = [example.prepared.terms for example in lessons]
    conversations = np.array([example.conversation for example in lessons])
    rarities, is_shared = _rarities(terms, conversations)
    values = [term_values(each, rarities) * is_shared[each.columns] for each in terms]
    gram = _gram(terms, values, is_shared)
    inverse = np.asarray(np.linalg.inv(gram + _TEXT_L2 * np.eye(len(terms))), np.float64)
    failed = np.array([not example.healthy for example in lessons])
    targets = _TEXT_GAIN * (failed - failed.mean())
    duals = inverse @ targets
    columns = np.concatenate([each.columns for each in terms])
    products = np.concatenate([own * dual for own, dual in zip(values, duals, strict=True)])
    weights = _as_stored(np.bincount(columns, products, WIDTH).astype(np.float64))
    by_field = [
        np.bincount(each.fields, own * weights[each.columns], len(FIELDS))
        for each, own, has_failed in zip(terms, values, failed, strict=True)
        if not has_failed
    ]
    model = TextModel(rarities, weights, _as_stored(np.mean(by_field, axis=0)))
    tasks = np.array([example.task_group for example in lessons])
    typical = gram[~failed].mean(axis=0)
    scores = {
        familiarity: targets - _held_out_errors(inverse, duals, groups, typical)
        for familiarity, groups in (("known_task", conversations), ("new_task", tasks))
    }
    places = {id(example): place for place, example in enumerate(lessons)}
    for each in held_out:
        if (own := scores.get(each.features.familiarity)) is not None:
            place, run = places.get(id(each.example)), each.features.prepared
            score = model.score(run.terms) if place is None else float(own[place])
            each.features.run_features |= run.details | {TEXT_SCORE: score}
    return model


def fit_detector(
    rows: Sequence[Weights], held_out: Sequence[OutOfFoldExample], prior: Weights, refits: bool
) -> tuple[Weights, Reals]:
    """Weights over the prior's names, and each run's score by weights fitted without its fold.

    How near the weights stay to the prior is chosen by the loss on those folds.
    """
    names = sorted(prior)
    matrix = as_matrix(rows, names)
    lessons = np.array([each.example.is_lesson for each in held_out])
    failed = np.array([not each.example.healthy for each in held_out])
    folds = np.array([each.fold for each in held_out])
    if not refits or not (lessons & ~failed).any():
        return prior, matrix @ [prior[name] for name in names]
    means = matrix[lessons].mean(axis=0)
    matrix = matrix - means
    spreads = matrix[lessons].std(axis=0) + _MIN_SPREAD
    if TEXT_SCORE in names:
        spreads[names.index(TEXT_SCORE)] = _TEXT_SPREAD

    def fit(chosen: Mask, l2: float) -> tuple[Reals, float]:
        counts = np.ones(chosen.sum())
        return fit_with_bias(
            matrix[chosen], failed[chosen].tolist(), counts, prior, l2 * spreads**2
        )

    trials = []
    for l2 in _DETECTOR_L2S:
        scores, loss = np.zeros(len(rows)), 0.0
        for fold in np.unique(folds):
            weights, bias = fit(lessons & (folds != fold), l2)
            scores[folds == fold] = matrix[folds == fold] @ weights
            tested = lessons & (folds == fold)
            loss += np.logaddexp(0, (1 - 2 * failed[tested]) * (scores[tested] + bias)).sum()
        trials.append((loss, l2, scores))
    _, l2, scores = min(trials, key=lambda trial: trial[0])
    weights = fit(lessons, l2)[0]
    return dict(zip(names, weights.tolist(), strict=True)), scores + means @ weights


def fit_general_detector(examples: Sequence[Example], prior: Weights) -> Weights:
    """From signals and a run's shape alone, over the apps that have runs of both outcomes.

    Each app counts once, and its runs are compared only with each other. So nothing is learned
    from how often an app fails.
    """
    apps: dict[str | None, list[Example]] = defaultdict(list)
    for example in examples:
        if example.success is not None and not example.synthetic:
            apps[example.prepared.parsed.run.service].append(example)
    signals = [signal.name for signal in examples[0].prepared.table.signals]
    prior = {name: prior.get(name, 0.0) for name in (*sorted(GENERAL), *signals)}
    names, blocks, outcomes, shares = sorted(prior), [], [], []
    for own in apps.values():
        failed = np.array([not example.success for example in own])
        if min(failed.sum(), (~failed).sum()) >= MIN_FAILED_RUNS:
            matrix = as_matrix(list(map(_general_features, own)), names)
            share = np.where(failed, 0.5 / failed.sum(), 0.5 / (~failed).sum())
            blocks.append(matrix - share @ matrix)
            outcomes += failed.tolist()
            shares.append(share)
    if not blocks:
        return prior
    matrix = np.concatenate(blocks)
    l2 = _GENERAL_L2 * len(blocks) * (matrix.std(axis=0) + _MIN_SPREAD) ** 2
    weights, _ = fit_with_bias(matrix, outcomes, np.concatenate(shares), prior, l2)
    # Each is a sign of trouble. That one goes with success in some apps says nothing of others.
    return dict(zip(names, weights.clip(0).tolist(), strict=True))


def _general_features(example: Example) -> Weights:
    row = dict(example.prepared.shape)
    for signal, piece in example.prepared.evidence:
        row[signal.name] = max(row.get(signal.name, 0.0), piece.value)
    return row


def _rarities(terms: Sequence[Terms], conversations: Indices) -> tuple[Floats, Floats]:
    """Each column's inverse document frequency, and 1 where several conversations have it."""
    columns: dict[int, list[Indices]] = defaultdict(list)
    for conversation, each in zip(conversations.tolist(), terms, strict=True):
        columns[conversation].append(each.columns.astype(np.int64))
    distinct = [np.unique(np.concatenate(own)) for own in columns.values()]
    counts = np.bincount(np.concatenate(distinct), minlength=WIDTH)
    is_shared = counts >= _MIN_CONVERSATIONS
    rarities = 1 + log(len(columns) + 1) - np.log1p(np.where(is_shared, counts, 1))
    return _as_stored(rarities), is_shared.astype(np.float32)


def _gram(terms: Sequence[Terms], values: Sequence[Floats], is_shared: Floats) -> Reals:
    """The runs' inner products, a block of columns at a time."""
    rows = np.arange(len(terms), dtype=np.int32).repeat([len(own) for own in values])
    places = (np.cumsum(is_shared, dtype=np.int64) - 1)[np.concatenate([t.columns for t in terms])]
    flat, gram = np.concatenate(values), np.zeros((len(terms), len(terms)))
    blocks = np.where(flat > 0, places // _BLOCK_COLUMNS, -1)
    for block in range(int(blocks.max()) + 1):
        dense, chosen = np.zeros((len(terms), _BLOCK_COLUMNS), np.float32), blocks == block
        dense[rows[chosen], places[chosen] % _BLOCK_COLUMNS] = flat[chosen]
        gram += dense @ dense.T
    return gram


def _held_out_errors(inverse: Reals, duals: Reals, groups: Indices, typical: Reals) -> Reals:
    """Of models fitted without each group, and centred on `typical`, a healthy run's products.

    Leaving out a failed run lowers every score. Without the centring, that would give it away.
    """
    errors, shifts = np.empty(len(duals)), typical @ inverse
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        own = np.linalg.solve(inverse[np.ix_(members, members)], duals[members])
        errors[members] = own - shifts[members] @ own
    return np.asarray(errors + typical @ duals)


def _as_stored(values: Reals) -> Floats:
    return values.astype(np.float16).astype(np.float32)
