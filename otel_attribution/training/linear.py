"""Linear models that stay near a prior, fitted by Newton's method. They need only numpy."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from otel_attribution.scoring.baseline import Weights
from otel_attribution.scoring.surprise import Reals

# The loss, its gradient and its Hessian, at some weights.
Objective = Callable[[Reals], tuple[float, Reals, Reals]]

_MAX_ITERATIONS = 30
_TOLERANCE = 1e-4
_BIAS = "bias"


def fit_classifier(
    rows: Sequence[Mapping[str, float]],
    failed: Sequence[bool],
    names: Sequence[str],
    prior: Weights,
    l2: float,
) -> Weights:
    """Logistic regression. The bias is dropped, since only the order of runs matters."""
    names = sorted({*names, *prior})
    matrix = np.array([[row.get(name, 0.0) for name in names] for row in rows])
    matrix = np.c_[matrix - matrix.mean(axis=0), np.ones(len(rows))]
    target = np.array(failed)

    def objective(weights: Reals) -> tuple[float, Reals, Reals]:
        logits = matrix @ weights
        chance = np.exp(-np.logaddexp(0, -logits))
        loss = float((np.logaddexp(0, logits) - target * logits).sum())
        return loss, matrix.T @ (chance - target), matrix.T * (chance * (1 - chance)) @ matrix

    fitted = _minimise(objective, [*names, _BIAS], prior, l2)
    del fitted[_BIAS]
    return fitted


def fit_ranker(
    runs: Sequence[Mapping[str, Reals]],
    cause_weights: Sequence[Mapping[int, float]],
    names: Sequence[str],
    prior: Weights,
    l2: float,
) -> Weights:
    """Listwise: a softmax over each run's steps should match its `cause_weights`."""
    sizes = np.array([len(next(iter(run.values()))) for run in runs])
    blocks = [
        np.column_stack([run.get(name, np.zeros(size)) for name in names])
        for run, size in zip(runs, sizes, strict=True)
    ]
    starts, matrix = sizes.cumsum() - sizes, np.concatenate(blocks)
    chosen = np.sum(
        [
            list(shares.values()) @ block[list(shares)]
            for block, shares in zip(blocks, cause_weights, strict=True)
        ],
        axis=0,
    )

    def objective(weights: Reals) -> tuple[float, Reals, Reals]:
        logits = matrix @ weights
        totals = np.logaddexp.reduceat(logits, starts)
        weighted = matrix * np.exp(logits - totals.repeat(sizes))[:, None]
        means = np.add.reduceat(weighted, starts)
        loss = float(totals.sum() - chosen @ weights)
        return loss, means.sum(axis=0) - chosen, weighted.T @ matrix - means.T @ means

    return _minimise(objective, names, prior, l2)


def _minimise(objective: Objective, names: Sequence[str], prior: Weights, l2: float) -> Weights:
    start = np.array([prior.get(name, 0.0) for name in names])
    best, lowest, move = start, np.inf, np.zeros_like(start)
    for _ in range(_MAX_ITERATIONS):
        weights = best + move
        loss, gradient, hessian = objective(weights)
        loss += l2 * float(np.square(weights - start).sum()) / 2
        if loss > lowest:  # The step overshot.
            move /= 2
            continue
        best, lowest = weights, loss
        gradient = gradient + l2 * (weights - start)
        move = -np.linalg.solve(hessian + l2 * np.eye(len(names)), gradient)
        if np.abs(move).max() < _TOLERANCE:
            break
    return dict(zip(names, best.round(4).tolist(), strict=True))
