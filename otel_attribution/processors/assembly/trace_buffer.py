"""What is kept of one trace while it is in progress."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from otel_attribution.exporters.attributes import Values
from otel_attribution.ingest.parsed_span import ParsedSpan
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span

T = TypeVar("T")

# Our own objects, rounded up. A held span is charged at once for what stays when it leaves.
TRACE_BYTES = 1800
LINK_BYTES = 700
STUB_BYTES = 1200

# A prefix is scored on its first and latest steps, so that a long trace costs linear time.
FIRST_STEPS = 4
LATEST_STEPS = 48
# Under a root that never ends, plumbing would otherwise pile up.
MAX_PLUMBING = 2048


@dataclass(slots=True)
class EndedSpan(Generic[T]):
    """An ended span, with what can be known of it without reading it."""

    span: T
    trace_id: str
    span_id: str
    parent_id: str | None
    is_root: bool  # It has no parent, or a remote one.
    size_bytes: int
    ended_at: float  # By the assembler's clock.
    repeats: "list[EndedSpan[T]] | None" = None  # With the same id, that came while it was held.

    @property
    def copies(self) -> "list[EndedSpan[T]]":
        return [self, *(self.repeats or ())]


@dataclass(slots=True)
class OpenSpan(Generic[T]):
    parent_id: str | None
    peek: Callable[[], T | None]  # None once the app has let go of the span.


@dataclass(slots=True)
class ExportedSpan(Generic[T]):
    """A span that has been exported, and what we said on it."""

    stub: T
    added: Values


@dataclass(slots=True)
class Top:
    """An ended span that may be the top of a run."""

    check_at: float
    deadline: float


@dataclass(slots=True)
class Tally:
    size_bytes: int = 0


@dataclass(slots=True, eq=False)
class TraceBuffer(Generic[T]):
    """Every table is by span id."""

    trace_id: str
    tally: Tally  # Shared by all traces.
    size_bytes: int = 0
    open: dict[str, OpenSpan[T]] = field(default_factory=dict)
    facts: dict[str, ParsedSpan] = field(default_factory=dict)  # Of the spans that have ended.
    charges: dict[str, int] = field(default_factory=dict)  # The bytes that go with those facts.
    children: dict[str | None, dict[str, None]] = field(default_factory=dict)
    held: dict[str, EndedSpan[T]] = field(default_factory=dict)  # In order of arrival.
    oldest_id: str = ""  # The held span that ended first, unless that has left with its run.
    left: dict[str, ExportedSpan[T]] = field(default_factory=dict)
    missing: set[str] = field(default_factory=set)  # Parents that have not been seen.
    # The parents of roots, in other processes, that have not been seen; and when such a root ended.
    callers: set[str] = field(default_factory=set)
    answered_at: float = -math.inf
    roots: set[str] = field(default_factory=set)
    tops: dict[str, Top] = field(default_factory=dict)
    # Healthy runs that have left, while an outcome may still be recorded above them.
    settled: dict[str, tuple[float, Analysis]] = field(default_factory=dict)
    worst: dict[str, Values] = field(default_factory=dict)  # Of forgotten runs, by local root.
    context: list[str] = field(default_factory=list)  # The first and latest steps.
    plumbing: list[str] = field(default_factory=list)
    has_gaps: bool = False  # Some span was shed, or started before we were watching.
    skip_until: float = -math.inf
    heard_at: float = 0.0
    wake_at: float = math.inf

    def __post_init__(self) -> None:
        self.grow(TRACE_BYTES)

    def grow(self, size_bytes: int) -> None:
        self.size_bytes += size_bytes
        self.tally.size_bytes += size_bytes

    def knows(self, span_id: str | None) -> bool:
        return span_id in self.facts or span_id in self.open

    def start(self, span_id: str, span: OpenSpan[T]) -> None:
        if not self.knows(span_id):
            self.open[span_id] = span
            self.children.setdefault(span.parent_id, {})[span_id] = None
            self.grow(LINK_BYTES)

    def close(self, span_id: str) -> bool:
        """Whether the span was open."""
        span = self.open.pop(span_id, None)
        if span is not None:
            self._unlink(span_id, span.parent_id)
            self.grow(-LINK_BYTES)
        return span is not None

    def add(self, arrival: EndedSpan[T], facts: ParsedSpan, hold: bool) -> None:
        span_id, parent_id = arrival.span_id, facts.parent_id
        self.facts[span_id] = facts
        self.children.setdefault(parent_id, {})[span_id] = None
        self.missing.discard(span_id)
        self.callers.discard(span_id)
        if arrival.is_root:
            self.roots.add(span_id)
        if parent_id and not self.knows(parent_id):
            (self.callers if arrival.is_root else self.missing).add(parent_id)
            if arrival.is_root:
                self.answered_at = max(self.answered_at, arrival.ended_at)
        charge = self.charges[span_id] = facts.size_bytes + LINK_BYTES + hold * STUB_BYTES
        self.grow(charge + hold * arrival.size_bytes)
        if not hold:
            self._note_plumbing(span_id)
            return
        oldest = self.held.get(self.oldest_id)
        if oldest is None or arrival.ended_at < oldest.ended_at:
            self.oldest_id = span_id
        self.held[span_id] = arrival
        if facts.is_step:
            self.context.append(span_id)
            if len(self.context) > FIRST_STEPS + LATEST_STEPS:
                del self.context[FIRST_STEPS]

    def hold_repeat(self, arrival: EndedSpan[T]) -> None:
        first = self.held[arrival.span_id]
        first.repeats = first.repeats or []
        first.repeats.append(arrival)
        self.grow(arrival.size_bytes)

    def held_since(self) -> float:
        """When the oldest held span ended.

        Only where starts are seen can that span leave other than by `due`, and there spans arrive
        in order of ending, so the first is the oldest.
        """
        for first in self.held.values():
            return min(first.ended_at, self.held.get(self.oldest_id, first).ended_at)
        return math.inf

    def due(self, cutoff: float) -> list[str]:
        """The held spans that had ended by then, which the caller must release."""
        staying = [each for each in self.held.values() if each.ended_at > cutoff]
        self.oldest_id = min(staying, key=lambda each: each.ended_at).span_id if staying else ""
        return [key for key, each in self.held.items() if each.ended_at <= cutoff]

    def forget(self, span_id: str) -> None:
        """Let go of an ended span that is not held."""
        parent_id = self.facts.pop(span_id).parent_id
        self._unlink(span_id, parent_id)
        if parent_id and parent_id not in self.children:
            self.missing.discard(parent_id)
            self.callers.discard(parent_id)
        self.roots.discard(span_id)
        for table in (self.left, self.tops, self.settled):
            table.pop(span_id, None)
        if self.worst.pop(span_id, None):
            self.grow(-TRACE_BYTES)
        self.grow(-self.charges.pop(span_id))

    def split(self, top_id: str) -> "TraceBuffer[T]":
        """Move the ended spans of a subtree, and their bytes, to a skeleton of their own."""
        part: TraceBuffer[T] = TraceBuffer(self.trace_id, self.tally, has_gaps=self.has_gaps)
        ended = [self.facts[each] for each in self.below([top_id]) if each in self.facts]
        held = [self.held.pop(each.span_id) for each in ended if each.span_id in self.held]
        part.held = {each.span_id: each for each in sorted(held, key=lambda each: each.ended_at)}
        before = self.size_bytes
        self.grow(-sum(copy.size_bytes for each in held for copy in each.copies))
        for span_id in (each.span_id for each in ended):
            if span_id in self.left:
                part.left[span_id] = self.left[span_id]
            if span_id in self.worst:
                part.worst[span_id] = self.worst[span_id]
            self.forget(span_id)
        part.grow(before - self.size_bytes)
        return part

    def below(self, span_ids: Iterable[str]) -> dict[str, None]:
        """These spans and their descendants."""
        found: dict[str, None] = {}
        stack = list(span_ids)
        while stack:
            if (span_id := stack.pop()) not in found:
                found[span_id] = None
                stack.extend(self.children.get(span_id, ()))
        return found

    def above(self, span_id: str) -> Iterator[str]:
        """A span's ancestors in this process, nearest first. The last may be missing."""
        for _ in range(len(self.facts) + len(self.open)):  # Bad input may hold a cycle.
            span = self.facts.get(span_id) or self.open.get(span_id)
            if span is None or span.parent_id is None or span_id in self.roots:
                return
            span_id = span.parent_id
            yield span_id

    def with_ancestors(self, span_ids: dict[str, None]) -> dict[str, None]:
        found = dict(span_ids)
        for span_id in span_ids:
            for ancestor_id in self.above(span_id):
                if ancestor_id in found:
                    break
                found[ancestor_id] = None
        return found

    def window(self) -> dict[str, None]:
        """What is needed to score the held spans: for the top of a run, the whole run."""
        tops = [each for each in self.held if self.may_be_top(each)]
        steps = [each for each in self.context if each in self.facts]
        return self.with_ancestors(self.below(tops) | dict.fromkeys([*steps, *self.held]))

    def may_be_top(self, span_id: str) -> bool:
        facts = self.facts[span_id]
        return facts.is_agent or span_id in self.roots or not self.knows(facts.parent_id)

    def bare(self, span_id: str, parent_id: str | None, ended: bool) -> Span:
        """A stand-in for a span of which only the place is known."""
        return Span(self.trace_id, span_id, parent_id, "", 0, 0 if ended else None)

    def _unlink(self, span_id: str, parent_id: str | None) -> None:
        siblings = self.children[parent_id]
        del siblings[span_id]
        if not siblings:
            del self.children[parent_id]

    def _note_plumbing(self, span_id: str) -> None:
        self.plumbing.append(span_id)
        if len(self.plumbing) > 2 * MAX_PLUMBING:
            for old in self.plumbing[:MAX_PLUMBING]:
                if old in self.facts and old not in self.children and old not in self.held:
                    self.forget(old)
            del self.plumbing[:MAX_PLUMBING]
