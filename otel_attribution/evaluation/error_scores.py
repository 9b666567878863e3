"""How well a method lists a trace's errors: TRAIL's three scores, and MAST's multi-label F1."""

from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from otel_attribution.error_graph.symptoms import symptoms
from otel_attribution.evaluation import metrics
from otel_attribution.evaluation.metrics import Estimate
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.report import Report
from otel_attribution.schemas.taxonomy import Taxonomy

Error = tuple[str | None, str]  # A span id, if it is known, and a category.
Pair = tuple[Collection[Error], Collection[Error]]  # One trace's: labelled, then predicted.


def lists_errors(label: Label) -> bool:
    """A failed trace with no errors listed may hold any; a successful one is taken to hold none."""
    return bool(label.errors) or label.success is True


def labelled_errors(label: Label, taxonomy: Taxonomy) -> set[Error]:
    return {(error.span_id, taxonomy.resolve(error.category)) for error in label.errors}


def signalled_errors(report: Report) -> set[Error]:
    """What is found with no judge, in TRAIL's categories."""
    found: set[Error] = {(s.span_id, piece.category) for s in report.steps for piece in symptoms(s)}
    causes = (run.root_cause for run in report.runs if run.root_cause)
    return found | {(cause.span_id, cause.category) for cause in causes}


def error_scores(pairs: Sequence[Pair]) -> dict[str, Estimate]:
    """Location and joint scores are means over the traces whose labels name spans."""
    joint = [
        (placed, set(found))
        for labelled, found in pairs
        # A trace labelled as having no errors counts against precision too.
        if (placed := {error for error in labelled if error[0]}) or not labelled
    ]
    if not any(labelled for labelled, _ in joint):
        joint = []
    spans = [({span for span, _ in wanted}, {span for span, _ in found}) for wanted, found in joint]
    scores = {
        **_category_f1(pairs),
        "location_accuracy": _share_found(spans),
        "location_precision": _share_found((found, wanted) for wanted, found in spans),
        "joint_accuracy": _share_found(joint),
        "joint_precision": _share_found((found, wanted) for wanted, found in joint),
    }
    return {measure: estimate for measure, estimate in scores.items() if estimate}


def _share_found(
    pairs: Iterable[tuple[Collection[Hashable], Collection[Hashable]]],
) -> Estimate | None:
    return metrics.mean(
        [sum(item in found for item in wanted) / len(wanted) for wanted, found in pairs if wanted]
    )


def _category_f1(pairs: Sequence[Pair]) -> dict[str, Estimate]:
    """Over each trace's set of categories: weighted by support, and as a plain mean."""
    sets = [[{category for _, category in side} for side in pair] for pair in pairs]
    if not any(labelled for labelled, _ in sets):
        return {}
    names = sorted({name for pair in sets for side in pair for name in side})
    table = np.array([[[name in side for name in names] for side in pair] for pair in sets])
    random = np.random.default_rng(0)
    draws = (random.integers(len(table), size=len(table)) for _ in range(metrics.RESAMPLES))
    lows, highs = np.quantile(
        [_f1(table[rows]) for rows in draws], [metrics.TAIL, 1 - metrics.TAIL], axis=0
    ).tolist()
    figures = zip(("weighted_f1", "macro_f1"), _f1(table), lows, highs, strict=True)
    return {name: Estimate(value, low, high, len(table)) for name, value, low, high in figures}


def _f1(table: NDArray[np.bool_]) -> tuple[float, float]:
    support, predicted = table.sum(axis=0)
    f1 = 2 * table.all(axis=1).sum(axis=0) / np.maximum(support + predicted, 1)
    present = np.count_nonzero(support + predicted)
    return float(f1 @ support / max(support.sum(), 1)), float(f1.sum() / max(present, 1))
