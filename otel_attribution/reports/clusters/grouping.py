"""Decide which episodes belong together."""

from collections.abc import Callable, Mapping, Sequence
from math import hypot
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otel_attribution._internal.errors import needs_extra
from otel_attribution.reports.clusters.members import VIEWS, Member
from otel_attribution.scoring.text.encoders import Floats

Indices = NDArray[np.int64]
Note = Callable[[str], None]

# Groups merge while their members are, on average, within this cosine distance.
MAX_DISTANCE = 0.42
# Each view's share of the similarity of two episodes.
WEIGHTS = {"signals": 0.6, "mode": 0.2, "place": 0.1, **dict.fromkeys(VIEWS, 0.05)}
# The algorithm's time and memory grow with the square of this.
SAMPLE = 2000


def assign_groups(members: Sequence[Member], note: Note) -> Indices:
    """A group's number for each member. Raises `AttributionError` without scikit-learn."""
    with needs_extra("train"):
        from sklearn.cluster import AgglomerativeClustering

    algorithm = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=MAX_DISTANCE
    )
    vectors = _Vectors(members, note)
    labels = np.full(len(members), -1)
    order = np.random.default_rng(0).permutation(len(members))
    # The rest join the sample's groups. Any that fit none, as a rare fault may, are sampled again.
    while len(waiting := order[labels[order] < 0]):
        sample, first = waiting[:SAMPLE], labels.max() + 1
        found = np.zeros(1, np.int64)
        if len(sample) > 1:
            found = algorithm.fit_predict(vectors.distances(sample, sample))
        labels[sample] = first + found
        shares = np.eye(found.max() + 1, dtype=np.float32)[found]
        shares /= shares.sum(axis=0)
        for start in range(SAMPLE, len(waiting), SAMPLE):
            rest = waiting[start : start + SAMPLE]
            means = vectors.distances(rest, sample) @ shares
            labels[rest] = np.where(means.min(axis=1) < MAX_DISTANCE, first + means.argmin(1), -1)
    return labels


class _Vectors:
    """Each member as a vector: a sparse part for its names, and a dense one for its embeddings."""

    def __init__(self, members: Sequence[Member], note: Note) -> None:
        from sklearn.feature_extraction import DictVectorizer

        features = list(map(_features, members))
        self._sparse: Any = DictVectorizer(dtype=np.float32).fit_transform(features)
        self._dense = np.hstack([_embedded(members, view, note) for view in VIEWS])
        lengths = [hypot(*row.values()) for row in features]
        self._lengths = np.hypot(lengths, np.linalg.norm(self._dense, axis=1), dtype=np.float32)

    def distances(self, rows: Indices, columns: Indices) -> Floats:
        products = (self._sparse[rows] @ self._sparse[columns].T).toarray()
        products += self._dense[rows] @ self._dense[columns].T
        return np.asarray(1 - products / np.outer(self._lengths[rows], self._lengths[columns]))


def _features(member: Member) -> dict[str, float]:
    views: dict[str, Mapping[str, float]] = {
        "signals": member.signals,
        "mode": {member.mode or "": 1.0},
        "place": {member.place: 1.0} if member.place else {},
    }
    features: dict[str, float] = {}
    for view, values in views.items():
        # A weak signal is not scaled up, so that without a strong one the other views decide.
        scale = WEIGHTS[view] ** 0.5 / max(1.0, hypot(*values.values()))
        features |= {f"{view}/{name}": value * scale for name, value in values.items()}
    return features


def _embedded(members: Sequence[Member], view: str, note: Note) -> Floats:
    known = {
        i: member.embeddings[view] for i, member in enumerate(members) if view in member.embeddings
    }
    widths = {version: len(vector) for version, vector in known.values()}
    if len(widths) > 1:
        note(f"{view} comes from {len(widths)} encoders, so it was left out of the grouping")
    if len(widths) != 1:
        return np.zeros((len(members), 0), np.float32)
    rows = np.zeros((len(members), *widths.values()), np.float32)
    rows[list(known)] = [vector for _, vector in known.values()]
    return np.asarray(rows * WEIGHTS[view] ** 0.5)
