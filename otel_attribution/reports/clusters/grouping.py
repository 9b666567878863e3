"""Decide which cases belong together."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from otel_attribution.reports.clusters.cases import VIEWS, Case
from otel_attribution.schemas.errors import needs_extra
from otel_attribution.scoring.encoders import Floats

Labels = NDArray[np.int64]
Note = Callable[[str], None]

# Groups merge while their members are, on average, within this cosine distance.
MAX_DISTANCE = 0.42
# Each view's share of the likeness of two cases.
WEIGHTS = {"signals": 0.6, "mode": 0.2, "place": 0.1, **dict.fromkeys(VIEWS, 0.05)}
# The algorithm's time and memory grow with the square of this.
SAMPLE = 2000
_COLUMNS = 256


def assign_groups(cases: Sequence[Case], note: Note) -> Labels:
    """A group's number for each case. Raises `AttributionError` without scikit-learn."""
    with needs_extra("train"):
        from sklearn.cluster import AgglomerativeClustering

    algorithm = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=MAX_DISTANCE
    )
    points = _points(cases, note)
    labels = np.zeros(len(points), np.int64)
    waiting = np.random.default_rng(0).permutation(len(points))
    # The rest join the sample's groups; those that fit none, such as a rare fault, go round again.
    while len(waiting):
        sample, rest = waiting[:SAMPLE], waiting[SAMPLE:]
        rows, first = points[sample], labels.max() + 1
        found = algorithm.fit_predict(1 - rows @ rows.T) if len(rows) > 1 else np.zeros(1, int)
        labels[sample] = first + found
        means = np.stack([rows[found == group].mean(axis=0) for group in range(found.max() + 1)])
        distances = 1 - points[rest] @ means.T
        fits = distances.min(axis=1) < MAX_DISTANCE
        labels[rest[fits]] = first + distances.argmin(axis=1)[fits]
        waiting = rest[~fits]
    return labels


def _points(cases: Sequence[Case], note: Note) -> Floats:
    """Unit vectors, whose product is the weighted mean of the views' cosines."""
    views = {
        "signals": _counted([case.signals for case in cases]),
        "mode": _counted([{case.mode or "": 1.0} for case in cases]),
        "place": _counted([{case.place: 1.0} if case.place else {} for case in cases]),
        **{view: _embedded(cases, view, note) for view in VIEWS},
    }
    # A faint signal stays faint, so that where nothing else speaks the other views decide.
    parts = [_unit(rows, floor=1.0) * WEIGHTS[view] ** 0.5 for view, rows in views.items()]
    return _unit(np.hstack(parts), floor=1e-9)


def _counted(rows: list[dict[str, float]]) -> Floats:
    from sklearn.feature_extraction import FeatureHasher

    # Hashed, because a file may hold any number of distinct names.
    hasher = FeatureHasher(_COLUMNS, dtype=np.float32)
    return np.asarray(hasher.transform(rows).toarray())


def _embedded(cases: Sequence[Case], view: str, note: Note) -> Floats:
    known = {i: case.embeddings[view] for i, case in enumerate(cases) if view in case.embeddings}
    versions = {version: len(vector) for version, vector in known.values()}
    if len(versions) > 1:
        note(f"{view} comes from {len(versions)} encoders, so it was left out of the grouping")
    if len(versions) != 1:
        return np.zeros((len(cases), 0), np.float32)
    rows = np.zeros((len(cases), *versions.values()), np.float32)
    rows[list(known)] = [vector for _, vector in known.values()]
    return rows


def _unit(rows: Floats, floor: float) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(floor))
