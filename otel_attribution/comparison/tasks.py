"""Group conversations by their task, to tell a different mix of tasks from a regression."""

from math import sqrt

import numpy as np

from otel_attribution.comparison.measures import Conversation, Indices, Reals
from otel_attribution.comparison.statistics import Mask
from otel_attribution.scoring.text.encoders import token_table
from otel_attribution.scoring.text.words import split_words

_DIMENSIONS = 32
_MIX_DIMENSIONS = 8
_GROUP_SIZE = 8
_REPEATED = 0.8


class Tasks:
    def __init__(self, conversations: list[Conversation]) -> None:
        texts = [conversation[0].task.partition("\n")[0] for conversation in conversations]
        self.recorded = 2 * sum(map(bool, texts)) > len(texts)
        self._vectors = _embed(texts)
        old, new = (
            {text for text, each in zip(texts, conversations, strict=True) if each[0].after == side}
            for side in (False, True)
        )
        # Both windows ran one list of tasks, as a test suite does.
        self.repeated = len(old) >= _GROUP_SIZE and len(old & new) >= _REPEATED * len(old | new)
        if self.recorded:
            self.groups = _bisect(self._vectors)
        else:  # The tools that were used are then the only sign of what was asked.
            tools = [
                str(sorted({s for run in each for s in run.activities if s.kind == "tool"}))
                for each in conversations
            ]
            self.groups = np.unique(tools, return_inverse=True)[1]

    def shift(self, chosen: Indices, after: Mask) -> tuple[float, Reals]:
        """How far the mix of tasks moved, as a z, and how much each task is like the later ones."""
        vectors = self._vectors[chosen, :_MIX_DIMENSIONS]
        vectors = vectors - vectors.mean(axis=0)
        whitened, spreads, _ = np.linalg.svd(vectors, full_matrices=False)
        whitened = whitened[:, spreads > 1e-6]
        if not (freedom := whitened.shape[1]):
            return 0.0, np.zeros(len(chosen))
        share, direction = after.mean(), whitened[after].sum(axis=0)
        chi_square = direction @ direction / (share * (1 - share))
        # Wilson and Hilferty's approximation.
        spread = 2 / (9 * freedom)
        return ((chi_square / freedom) ** (1 / 3) - 1 + spread) / sqrt(spread), whitened @ direction


def _embed(texts: list[str]) -> Reals:
    """On the principal axes, the widest first."""
    table = token_table()
    known = {text: table.embed_words(split_words(text)) for text in set(texts)}
    vectors = np.array([known[text] for text in texts], np.float64)
    vectors -= vectors.mean(axis=0)
    return vectors @ _axes(vectors)[:, :_DIMENSIONS]


def _axes(centred: Reals) -> Reals:
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]


def _bisect(vectors: Reals) -> Indices:
    """Split along the widest axis until a group is small, or all its tasks are the same."""
    groups, pending = np.zeros(len(vectors), np.intp), [np.arange(len(vectors))]
    while pending:
        members = pending.pop()
        groups[members] = members[0]
        if len(members) > _GROUP_SIZE:
            centred = vectors[members] - vectors[members].mean(axis=0)
            side = centred @ _axes(centred)[:, 0] > 1e-6
            if side.any() and not side.all():
                pending += [members[side], members[~side]]
    return groups
