"""What is kept of one trace, and the bytes that it takes."""

import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from otel_attribution._internal.garbage import untrack
from otel_attribution.exporters.attributes import Values, worse
from otel_attribution.ingest.parsed_span import FirstCalls, ParsedSpan
from otel_attribution.processors.assembly.host import EndedSpan, StartedSpan, Stub
from otel_attribution.processors.assembly.shared_texts import SharedTexts
from otel_attribution.processors.assembly.span_tree import SpanTree
from otel_attribution.processors.assembly.states import (
    TRANSITIONS,
    RunState,
    SpanSource,
    TraceState,
)
from otel_attribution.processors.memory_budget import LINK_BYTES, STUB_BYTES, TRACE_BYTES
from otel_attribution.schemas.report import Analysis

# An unfinished trace is scored on its first and latest steps, so that it costs linear time.
FIRST_STEPS = 4
LATEST_STEPS = 48
# Under a root that never ends, spans that are not steps would otherwise pile up.
MAX_NON_STEPS = 2048


@dataclass(slots=True)
class ExportedSpan:
    stub: Stub
    added: Values


class EndedRun(NamedTuple):
    state: RunState
    due_at: float  # When the policy next considers it.
    analysis: Analysis | None = None  # Once it has been exported.
    ended_at: float = 0.0  # Of its root, while it is settling.


@dataclass(slots=True)
class MemoryUsage:
    size_bytes: int = 0


class TraceBuffer:
    """Others read its public fields, and only its methods write them. Tables are by span id."""

    def __init__(self, trace_id: str, source: SpanSource, total: MemoryUsage) -> None:
        self.trace_id = trace_id
        self.state = TraceState.INCOMPLETE
        self.tree = SpanTree()
        self.held: dict[str, EndedSpan] = {}
        self.exported: dict[str, ExportedSpan] = {}
        self.runs: dict[str, EndedRun] = {}
        self.worst_runs: dict[str, Values] = {}  # For each local root, of the runs split off.
        self.context: list[str] = []  # The first and latest steps.
        self.first_calls: FirstCalls = {}  # `parse_span` writes it.
        self.has_gaps = False  # Some span was shed or unreadable, or its start was not seen.
        self.is_trimmed = False
        self.active_at = self.called_root_arrived_at = self.shed_until = -math.inf
        self.size_bytes = 0
        self._source = source
        self._total = total
        self._repeats: dict[str, list[EndedSpan]] = {}  # Spans with the id of a held one.
        self._charges: dict[str, int] = {}  # The bytes that stay after a span is exported.
        self._texts = SharedTexts()
        self._started_since_gap: dict[str, None] = {}
        self._non_steps: list[str] = []
        self._held_since: float | None = None  # A cache.
        self._grow(TRACE_BYTES)
        untrack(self, self.tree, self._texts, self.context, self._non_steps)

    @property
    def held_since(self) -> float:
        """When the oldest held span ended."""
        if self._held_since is None:
            self._held_since = min((span.ended_at for span in self.held.values()), default=math.inf)
        return self._held_since

    def move_to(self, state: TraceState) -> None:
        assert state in TRANSITIONS[self.state], (self.state, state)
        self.state = state
        if state is TraceState.CLOSED:
            self.tree, self.exported, self.runs, self._texts = SpanTree(), {}, {}, SharedTexts()
            self._grow(-self.size_bytes)

    def untrack_tables(self) -> None:
        """Python tracks a dict again whenever an object is put in it."""
        untrack(self.held, self.exported, self.tree.open, self.tree.ended, self.tree.children)

    def touch(self, now: float) -> None:
        self.active_at = now

    def mark_gap(self) -> None:
        self.has_gaps = True
        self._started_since_gap.clear()

    def has_gaps_under(self, top_id: str) -> bool:
        """Whether the run with this top span may have lost steps."""
        top = self.tree.ended.get(top_id)
        is_fragment = top is not None and not top.is_agent and top.parent_id in self.tree.missing
        return is_fragment or (self.has_gaps and top_id not in self._started_since_gap)

    def start(self, span: StartedSpan) -> None:
        if span.span_id not in self.tree:
            untrack(span)
            self.tree.add_open(span)
            if self.has_gaps:
                self._started_since_gap[span.span_id] = None
            self._grow(LINK_BYTES)
            self._update_state()

    def end(self, span_id: str) -> None:
        if span_id in self.tree.open:
            self.tree.remove_open(span_id)
            self._grow(-LINK_BYTES)
        elif self._source is SpanSource.PROCESSOR:
            self.mark_gap()
        self._update_state()

    def hold(self, span: EndedSpan, parsed: ParsedSpan) -> None:
        self.held[span.span_id] = span
        self._held_since = min(self.held_since, span.ended_at)
        self._grow(span.size_bytes)
        if parsed.is_step:
            self.context.append(span.span_id)
            if len(self.context) > FIRST_STEPS + LATEST_STEPS:
                del self.context[FIRST_STEPS]
        self._add(span, parsed, STUB_BYTES)

    def hold_repeat(self, span: EndedSpan) -> None:
        self._repeats.setdefault(span.span_id, []).append(span)
        self._grow(span.size_bytes)

    def link(self, span: EndedSpan, parsed: ParsedSpan) -> None:
        """Keep a span that is exported at once, as the link between its parent and children."""
        self._add(span, parsed, 0)
        self._non_steps.append(span.span_id)
        if len(self._non_steps) > 2 * MAX_NON_STEPS:
            for old in self._non_steps[:MAX_NON_STEPS]:
                if old in self.tree.ended and not (old in self.tree.children or old in self.held):
                    self._forget(old)
            del self._non_steps[:MAX_NON_STEPS]

    def take(self, span_ids: Iterable[str]) -> Iterator[EndedSpan]:
        """Those that are held, with their repeats. Each counts until the caller has queued it."""
        for span_id in [each for each in span_ids if each in self.held]:
            self._held_since = None
            for span in (self.held.pop(span_id), *self._repeats.pop(span_id, ())):
                yield span
                self._grow(-span.size_bytes)

    def record_export(self, span_id: str, stub: Stub, added: Values) -> None:
        self.exported[span_id] = exported = ExportedSpan(stub, added)
        if self.state is TraceState.INCOMPLETE:  # Any other is about to be freed.
            untrack(exported, stub)

    def record_worst_run(self, root_id: str, values: Values) -> None:
        if root_id not in self.worst_runs:
            self._grow(TRACE_BYTES)
        self.worst_runs[root_id] = worse(self.worst_runs.get(root_id, {}), values)

    def track_run(self, root_id: str, run: EndedRun) -> None:
        self.runs.pop(root_id, None)  # So that runs are in the order of their last change.
        self.runs[root_id] = run

    def drop_runs(self, root_ids: Iterable[str]) -> None:
        for root_id in root_ids:
            self.runs.pop(root_id, None)

    def split(self, root_id: str) -> "TraceBuffer":
        """Move the ended spans of a subtree, and their bytes, to a buffer that takes no more."""
        part, before = TraceBuffer(self.trace_id, self._source, self._total), self.size_bytes
        span_ids = [each for each in self.tree.subtrees([root_id]) if each in self.tree.ended]
        held = [each for each in span_ids if each in self.held]
        for span in self.take(sorted(held, key=lambda each: self.held[each].ended_at)):
            if part.held.setdefault(span.span_id, span) is not span:
                part._repeats.setdefault(span.span_id, []).append(span)
        part.exported = {key: self.exported[key] for key in span_ids if key in self.exported}
        part.worst_runs = {key: self.worst_runs[key] for key in span_ids if key in self.worst_runs}
        for span_id in span_ids:
            self._forget(span_id)
        part._grow(before - self.size_bytes)
        return part

    def shed(self, until: float) -> None:
        """Forget every ended span. None may be held."""
        self.shed_until = until
        self._forget_all_but(())

    def trim(self, kept: Container[str]) -> None:
        self.is_trimmed = True
        self._forget_all_but(kept)

    def _forget_all_but(self, kept: Container[str]) -> None:
        self.mark_gap()
        for span_id in [each for each in self.tree.ended if each not in kept]:
            self._forget(span_id)

    def _add(self, span: EndedSpan, parsed: ParsedSpan, stub_bytes: int) -> None:
        untrack(span, parsed, parsed.step)
        self.tree.add_ended(span.span_id, parsed, span.is_root)
        if span.is_root and parsed.parent_id and parsed.parent_id not in self.tree:
            self.called_root_arrived_at = self.active_at  # Its sender's clock may be wrong.
        charge = self._charges[span.span_id] = parsed.size_bytes + LINK_BYTES + stub_bytes
        self._grow(charge - self._texts.share(parsed.step))
        self._update_state()

    def _forget(self, span_id: str) -> None:
        self._grow(self._texts.release(self.tree.ended[span_id].step))
        self.tree.remove_ended(span_id)
        self.exported.pop(span_id, None)
        self._started_since_gap.pop(span_id, None)
        self.runs.pop(span_id, None)
        if self.worst_runs.pop(span_id, None):
            self._grow(-TRACE_BYTES)
        self._grow(-self._charges.pop(span_id))
        self._update_state()

    def _update_state(self) -> None:
        """Only an active trace takes or forgets spans, so no transition needs checking."""
        tree = self.tree
        lacks_parent = tree.missing or (tree.ended and not tree.roots)
        if tree.open if self._source is SpanSource.PROCESSOR else lacks_parent:
            self.state = TraceState.INCOMPLETE
        elif tree.callers and self.context and self._source is SpanSource.GATEWAY:
            self.state = TraceState.AWAITING_CALLER
        else:
            self.state = TraceState.COMPLETE

    def _grow(self, size_bytes: int) -> None:
        self.size_bytes += size_bytes
        self._total.size_bytes += size_bytes
