"""Linear models that stay near a prior, fitted by Newton's method. They need only numpy."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from otel_attribution.scoring.baseline import Weights
from otel_attribution.scoring.surprise import Reals

# The loss, its gradient and its Hessian, at some weights.
Objective = Callable[[Reals], tuple[float, Reals, Reals]]

_MAX_ITERATIONS = 30
_TOLERANCE = 1e-4
_BIAS_L2 = 0.1


def fit_logistic(
    rows: Sequence[Weights], outcomes: Sequence[bool], counts: Reals, prior: Weights, l2: float
) -> Weights:
    """Over the prior's names, with no bias but what the rows hold. `counts` weigh the rows."""
    names = sorted(prior)
    return _minimise(_logistic(as_matrix(rows, names), outcomes, counts), names, prior, l2)


def fit_with_bias(
    matrix: Reals, outcomes: Sequence[bool], counts: Reals, prior: Weights, l2: Reals
) -> tuple[Reals, float]:
    """Logistic regression's weights, in the order of the prior's sorted names, and its bias."""
    objective = _logistic(np.c_[matrix, np.ones(len(matrix))], outcomes, counts)
    *weights, bias = _minimise(objective, [*sorted(prior), ""], prior, np.r_[l2, _BIAS_L2]).values()
    return np.array(weights), bias


def fit_ranker(
    runs: Sequence[Mapping[str, Reals]], causes: list[Reals], prior: Weights, l2: Weights
) -> Weights:
    """Listwise, over the prior's names: a softmax over each run's steps should match its causes.

    A run counts for the sum of its causes.
    """
    names, sizes = sorted(prior), np.array(list(map(len, causes)))
    starts, targets = sizes.cumsum() - sizes, np.concatenate(causes)
    matrix, columns = np.zeros((len(targets), len(names))), {n: c for c, n in enumerate(names)}
    for run, start, size in zip(runs, starts.tolist(), sizes.tolist(), strict=True):
        known = [name for name in run if name in columns]
        matrix[start : start + size, [columns[name] for name in known]] = np.transpose(
            [run[name] for name in known]
        )
    chosen, counts = targets @ matrix, np.add.reduceat(targets, starts)

    def objective(weights: Reals) -> tuple[float, Reals, Reals]:
        logits = matrix @ weights
        totals = np.logaddexp.reduceat(logits, starts)
        weighted = matrix * (np.exp(logits - totals.repeat(sizes)) * counts.repeat(sizes))[:, None]
        means = np.add.reduceat(weighted, starts)
        loss = float(counts @ totals - chosen @ weights)
        return loss, means.sum(axis=0) - chosen, weighted.T @ matrix - means.T / counts @ means

    return _minimise(objective, names, prior, np.array([l2[name] for name in names]))


def as_matrix(rows: Sequence[Weights], names: Sequence[str]) -> Reals:
    return np.array([[row.get(name, 0.0) for name in names] for row in rows])


def _logistic(matrix: Reals, outcomes: Sequence[bool], counts: Reals) -> Objective:
    target = np.array(outcomes)

    def objective(weights: Reals) -> tuple[float, Reals, Reals]:
        logits = matrix @ weights
        chance = np.exp(-np.logaddexp(0, -logits))
        loss = float(counts @ (np.logaddexp(0, logits) - target * logits))
        curvature = counts * chance * (1 - chance)
        return loss, matrix.T @ (counts * (chance - target)), matrix.T * curvature @ matrix

    return objective


def _minimise(
    objective: Objective, names: Sequence[str], prior: Weights, l2: float | Reals
) -> Weights:
    start = np.array([prior.get(name, 0.0) for name in names])
    best, lowest, move = start, np.inf, np.zeros_like(start)
    for _ in range(_MAX_ITERATIONS):
        weights = best + move
        loss, gradient, hessian = objective(weights)
        loss += float((l2 * np.square(weights - start)).sum()) / 2
        if loss > lowest:  # The step overshot.
            move /= 2
            continue
        best, lowest = weights, loss
        gradient = gradient + l2 * (weights - start)
        move = -np.linalg.solve(hessian + l2 * np.eye(len(names)), gradient)
        if np.abs(move).max() < _TOLERANCE:
            break
    return dict(zip(names, best.round(4).tolist(), strict=True))
