"""Group conversations by their task, to tell a different mix of tasks from a regression."""

import re
import sys
from collections import Counter, defaultdict
from itertools import chain
from math import sqrt

import numpy as np

from otel_attribution._internal.caching import cached_property
from otel_attribution.comparison.measures import Conversation, Indices, Reals, Series
from otel_attribution.comparison.statistics import Mask
from otel_attribution.comparison.summaries import Subject
from otel_attribution.scoring.text.encoders import token_table
from otel_attribution.scoring.text.words import split_words

_DIMENSIONS = 32
_MIX_DIMENSIONS = 8
_GROUP_SIZE = 8
_REPEATED = 0.8
_TEMPLATE_SHARE = 0.98  # Of a window's requests, for a word to be its template's.
_SHORTEST_REQUEST = 3  # In words. Fewer only fill a blank in a fixed request.
_IS_DATE = re.compile(
    r"(mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|jan(uary)?|feb(ruary)?"
    r"|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|(nov|dec)(ember)?"
).fullmatch

Words = tuple[str, ...]


def requests_of(conversations: list[Conversation]) -> list[Words]:
    """The different words of each first request; none if it was not recorded."""
    texts = [next((run.task for run in each if run.task), "") for each in conversations]
    words = {text: tuple(map(sys.intern, dict.fromkeys(split_words(text)))) for text in set(texts)}
    return [words[text] for text in texts]


class Tasks:
    """What was asked in the `chosen` conversations. Each array has a value for every one."""

    def __init__(
        self, conversations: list[Conversation], requests: list[Words], chosen: Mask, after: Mask
    ) -> None:
        self._conversations = conversations
        # A run that crashed before its prompt was recorded had an unknown task, not another one.
        self._known = chosen & np.array(list(map(bool, requests)))
        sides = chosen & ~after, chosen & after
        self.recorded = all(2 * self._known[side].sum() > side.sum() for side in sides)
        known = np.flatnonzero(self._known)
        old, new = ([requests[i] for i in known if after[i] == side] for side in (False, True))
        template = set.union(*_template(old, new))
        by_agent: dict[str, tuple[list[Words], list[Words]]] = defaultdict(lambda: ([], []))
        for i in known:
            by_agent[conversations[i][0].agent][int(after[i])].append(requests[i])
        for windows in by_agent.values():  # One agent's template may change alone.
            if len(by_agent) > 1 and min(map(len, windows)) >= _GROUP_SIZE:
                template |= _template(*windows)[1]
        asked = {each: tuple(w for w in each if w not in template) for each in {*old, *new}}
        earlier, later = ({asked[each] for each in side} for side in (old, new))
        shared = len(earlier & later) >= _REPEATED * len(earlier | later)
        # Both windows ran one list of tasks, as a test suite does.
        self.repeated = shared and len(earlier) >= _GROUP_SIZE
        self._vectors = _embed([asked[requests[i]] for i in known])
        # How far the mix moved, as a z, and how much each known task is like the later ones.
        self.mix_z, self.likeness = 0.0, np.full(len(after), np.nan)
        if old and new:
            self.mix_z, self.likeness[self._known] = _mix_shift(self._vectors, after[self._known])

    @cached_property
    def groups(self) -> Indices:
        """Of like tasks. Without a request, the tools that were used are the only sign of one."""
        numbers: dict[frozenset[Subject], int] = {}
        groups = self._by_words.copy()
        for i in np.flatnonzero(~self._known | (not self.recorded)):
            used = (s for run in self._conversations[i] for s in run.activities if s.kind == "tool")
            groups[i] = numbers.setdefault(frozenset(used), -1 - len(numbers))
        return groups

    def expected(self, before: Series, after: Series) -> float:
        """The later mean, had each task gone as the earlier ones most like it did."""
        old = before.select(self._known[before.conversations])
        known = self._known[after.conversations]
        means = np.full(len(known), before.mean)
        if len(old.totals):
            groups, rows = np.unique(self._by_words[old.conversations], return_inverse=True)
            rates = np.bincount(rows, old.totals) / np.bincount(rows, old.counts)
            means[known] = np.interp(self._by_words[after.conversations[known]], groups, rates)
        return float(np.average(means, weights=after.counts))

    @cached_property
    def _by_words(self) -> Indices:
        groups = np.full(len(self._known), -1, np.intp)
        groups[self._known] = _bisect(self._vectors)
        return groups


def _template(*windows: list[Words]) -> tuple[set[str], set[str]]:
    """The words that nearly every request has: those of both windows, and those of only one."""
    old, new = (
        {w for w, count in Counter(chain(*each)).items() if count >= _TEMPLATE_SHARE * len(each)}
        for each in windows
    )
    if old - new and new - old:
        fixed = old | new
        rest = [sum(w.isalpha() and w not in fixed for w in each) for each in chain(*windows)]
        if np.median(rest) < _SHORTEST_REQUEST:  # One fixed request has replaced another.
            return old & new, set()
    return old & new, old ^ new


def _embed(requests: list[Words]) -> Reals:
    """On the principal axes, the widest first. Numbers and dates say when, and not what."""
    if not requests:
        return np.zeros((0, _DIMENSIONS))
    table, distinct = token_table(), set(requests)
    topical = {word for word in set(chain(*distinct)) if word.isalpha() and not _IS_DATE(word)}
    known = {each: table.embed_words([w for w in each if w in topical]) for each in distinct}
    vectors = np.array([known[each] for each in requests], np.float64)
    vectors -= vectors.mean(axis=0)
    return vectors @ _axes(vectors)[:, :_DIMENSIONS]


def _mix_shift(vectors: Reals, after: Mask) -> tuple[float, Reals]:
    whitened, spreads, _ = np.linalg.svd(vectors[:, :_MIX_DIMENSIONS], full_matrices=False)
    whitened = whitened[:, spreads > 1e-6]
    if not (freedom := whitened.shape[1]):
        return 0.0, np.zeros(len(after))
    share, direction = after.mean(), whitened[after].sum(axis=0)
    chi_square = direction @ direction / (share * (1 - share))
    # Wilson and Hilferty's approximation.
    spread = 2 / (9 * freedom)
    return ((chi_square / freedom) ** (1 / 3) - 1 + spread) / sqrt(spread), whitened @ direction


def _axes(centred: Reals) -> Reals:
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]


def _bisect(vectors: Reals) -> Indices:
    """Split along the widest axis until a group is small, or all its tasks are the same.

    The groups that a split leaves together get neighbouring numbers.
    """
    groups, pending = np.zeros(len(vectors), np.intp), [np.arange(len(vectors))]
    number = 0
    while pending:
        members = pending.pop()
        groups[members] = number = number + 1
        if len(members) > _GROUP_SIZE:
            centred = vectors[members] - vectors[members].mean(axis=0)
            side = centred @ _axes(centred)[:, 0] > 1e-6
            if side.any() and not side.all():
                pending += [members[side], members[~side]]
    return groups
