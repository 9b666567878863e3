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
_DETECTOR_L2, _RANKER_L2 = 5.0, 1.5


def fit_detector(rows: Sequence[Weights], failed: Sequence[bool], prior: Weights) -> Weights:
    """Logistic regression over the prior's names. Only order matters, so the bias is dropped."""
    names = sorted(prior)
    matrix = np.array([[row.get(name, 0.0) for name in names] for row in rows])
    matrix = np.c_[matrix - matrix.mean(axis=0), np.ones(len(rows))]
    target = np.array(failed)

    def objective(weights: Reals) -> tuple[float, Reals, Reals]:
        logits = matrix @ weights
        chance = np.exp(-np.logaddexp(0, -logits))
        loss = float((np.logaddexp(0, logits) - target * logits).sum())
        return loss, matrix.T @ (chance - target), matrix.T * (chance * (1 - chance)) @ matrix

    fitted = _minimise(objective, [*names, _BIAS], prior, _DETECTOR_L2)
    del fitted[_BIAS]
    return fitted


def fit_ranker(runs: Sequence[Mapping[str, Reals]], causes: list[Reals], prior: Weights) -> Weights:
    """Listwise, over the prior's names: a softmax over each run's steps should match its causes."""
    names, sizes = sorted(prior), np.array(list(map(len, causes)))
    blocks = [
        np.column_stack([run.get(name, np.zeros(size)) for name in names])
        for run, size in zip(runs, sizes, strict=True)
    ]
    starts, matrix = sizes.cumsum() - sizes, np.concatenate(blocks)
    chosen = np.concatenate(causes) @ matrix

    def objective(weights: Reals) -> tuple[float, Reals, Reals]:
        logits = matrix @ weights
        totals = np.logaddexp.reduceat(logits, starts)
        weighted = matrix * np.exp(logits - totals.repeat(sizes))[:, None]
        means = np.add.reduceat(weighted, starts)
        loss = float(totals.sum() - chosen @ weights)
        return loss, means.sum(axis=0) - chosen, weighted.T @ matrix - means.T @ means

    return _minimise(objective, names, prior, _RANKER_L2)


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
