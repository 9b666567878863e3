"""A look is one analysis of a trace or a part of it. Looks are analysed in small batches."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic

from otel_attribution._internal.gil import pause
from otel_attribution.ingest.parsed_span import ParsedSpan, parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.processors.assembly.host import Analyze, Host
from otel_attribution.processors.assembly.pending_reviews import Finding
from otel_attribution.processors.assembly.trace_buffer import T, TraceBuffer
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import Trace

# Larger batches cost less per step, but keep the GIL from the app for longer.
BATCH_SPANS = 128

# Instrumentations that may say what a span is only as it ends.
_LATE_DESCRIBERS = ("openinference.", "opentelemetry.instrumentation.langchain")


@dataclass(slots=True)
class ScoreRequest(Generic[T]):
    trace: TraceBuffer[T]
    span_ids: Iterable[str]  # An id that the trace does not know stands for an open span.
    complete: bool
    then: Callable[[Finding | None], None]  # Given None if the analysis failed.
    only_under: Container[str] | None = None  # Leave out the runs whose top is not among these.


class BatchScorer(Generic[T]):
    def __init__(self, host: Host[T], analyze: Analyze) -> None:
        self._host = host
        self._analyze = analyze

    def examine(self, looks: Iterable[ScoreRequest[T]]) -> None:
        for batch in self._batches(looks):
            for (look, _), finding in zip(batch, self._findings(batch), strict=True):
                pause()
                look.then(finding)

    def may_be_agent(self, trace: TraceBuffer[T], span_id: str) -> bool:
        if span_id in trace.facts:
            return trace.facts[span_id].is_agent
        span, facts = self._peek(trace, span_id)
        return facts.is_agent or (
            not facts.is_step and span.scope.name.startswith(_LATE_DESCRIBERS)
        )

    def _batches(
        self, looks: Iterable[ScoreRequest[T]]
    ) -> Iterator[list[tuple[ScoreRequest[T], Trace | None]]]:
        batch: list[tuple[ScoreRequest[T], Trace | None]] = []
        spans = 0
        for look in looks:
            pause()
            tree = self._tree(look)
            batch.append((look, tree))
            spans += 1 + (sum(len(run.steps) for run in tree.runs) if tree else 0)
            if spans >= BATCH_SPANS:
                yield batch
                batch, spans = [], 0
        if batch:
            yield batch

    def _tree(self, look: ScoreRequest[T]) -> Trace | None:
        trace = look.trace
        try:
            facts = [trace.facts.get(key) or self._peek(trace, key)[1] for key in look.span_ids]
            tree = build_trace(facts)
        except Exception as error:
            self._host.failed("tree", error)
            return None
        # We know better than the tree: spans may be open above a whole run, or shed without trace.
        tree.complete = look.complete
        if look.only_under is not None:
            tree.runs = [run for run in tree.runs if run.steps[0].span_id in look.only_under]
        return tree

    def _findings(self, batch: list[tuple[ScoreRequest[T], Trace | None]]) -> list[Finding | None]:
        trees = [tree for _, tree in batch if tree]
        pause()
        try:
            found = iter([Finding.of(each) for each in self._analyze(trees)] if trees else ())
            return [next(found) if tree else None for _, tree in batch]
        except Exception as error:
            if len(batch) > 1:  # One bad trace must not cost its neighbours their scores.
                return [self._findings([each])[0] for each in batch]
            self._host.failed("analysis", error)
            return [None]

    def _peek(self, trace: TraceBuffer[T], span_id: str) -> tuple[Span, ParsedSpan]:
        """What an open span says so far."""
        entry = trace.open.get(span_id)
        # The app lets go of a span as it ends, which may be well before we hear of the end.
        live = (entry.peek() or self._host.waiting(trace.trace_id, span_id)) if entry else None
        if live is not None:
            try:
                span = self._host.read(live)
                span.end_ns = None  # If it has just ended, its children may not have reached us.
                return span, parse_span(span)
            except Exception as error:
                self._host.failed("read", error)
        span = trace.bare(span_id, entry.parent_id if entry else None, ended=False)
        return span, parse_span(span)
