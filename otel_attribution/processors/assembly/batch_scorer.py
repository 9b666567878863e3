"""Analyse what the release policy's actions need, in small batches."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from otel_attribution._internal.gil import pause
from otel_attribution.exporters.attributes import Values, span_attributes
from otel_attribution.ingest.parsed_span import ParsedSpan, parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.processors.assembly.actions import Action, ReleaseRun, ScoredAction
from otel_attribution.processors.assembly.host import Analyze, Host
from otel_attribution.processors.assembly.trace_buffer import TraceBuffer
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import Trace

# Larger batches cost less per step, but keep the GIL from the app for longer.
BATCH_SPANS = 128
_MAX_LOGGED = 16  # A sender chooses its scopes' names.

_logger = logging.getLogger("otel_attribution")


@dataclass(slots=True)
class ScoreResult:
    analysis: Analysis
    added: dict[str, Values]  # By span id.

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        return cls(analysis, span_attributes(analysis))


def is_failure(analysis: Analysis) -> bool:
    return analysis.report.anomalous or any(run.success is False for run in analysis.trace.runs)


class BatchScorer:
    def __init__(self, host: Host, analyze: Analyze) -> None:
        self._host = host
        self._analyze = analyze
        self._logged: set[str] = set()

    def score(self, actions: Iterable[Action]) -> Iterator[tuple[Action, ScoreResult | None]]:
        """Each action with its result, or with None if it needs no analysis or that failed."""
        batch: list[Action] = []
        trees: list[Trace] = []
        spans = 0
        for action in actions:
            pause()
            if not isinstance(action, ScoredAction) or not (tree := self._tree(action)):
                yield action, None
                continue
            batch.append(action)
            trees.append(tree)
            spans += 1 + sum(len(run.steps) for run in tree.runs)
            if spans >= BATCH_SPANS:
                yield from zip(batch, self._results(trees), strict=True)
                batch, trees, spans = [], [], 0
        if batch:
            yield from zip(batch, self._results(trees), strict=True)

    def peek(self, trace: TraceBuffer, span_id: str) -> ParsedSpan:
        """What an open span says so far. Of an unknown one, only its id."""
        started = trace.tree.open.get(span_id)
        # The app drops a span as it ends, which may be well before we read of the end.
        raw = started and (started.peek() or self._host.queued_end(trace.trace_id, span_id))
        if raw is not None:
            try:
                span = self._host.format.read(raw)
                span.end_ns = None  # If it has just ended, its children may still be queued.
                return parse_span(span)
            except Exception as error:
                self._host.failed("read", error)
        parent_id = started.parent_id if started else None
        return parse_span(Span(trace.trace_id, span_id, parent_id, "", 0, None))

    def _tree(self, action: ScoredAction) -> Trace | None:
        trace, ended = action.trace, action.trace.tree.ended
        try:
            tree = build_trace([ended.get(key) or self.peek(trace, key) for key in action.scope])
        except Exception as error:
            self._host.failed("tree", error)
            return None
        # The tree cannot tell: spans may be open above a complete run, or may have been shed.
        tree.complete = action.complete and not tree.unread
        self._log_once(tree.unread)
        if isinstance(action, ReleaseRun):
            tree.runs = [run for run in tree.runs if run.steps[0].span_id in action.span_ids]
        for run in tree.runs:
            run.has_gaps = trace.has_gaps_under(run.steps[0].span_id)
        return tree

    def _log_once(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._logged and len(self._logged) < _MAX_LOGGED:
                self._logged.add(warning)
                _logger.warning("otel-attribution: %s", warning)

    def _results(self, trees: list[Trace]) -> list[ScoreResult | None]:
        pause()
        try:
            return [ScoreResult.of(each) for each in self._analyze(trees)]
        except BaseException as error:  # Even a panic in a Rust extension.
            if len(trees) > 1:  # One bad trace must not cost the others their scores.
                return [self._results([tree])[0] for tree in trees]
            self._host.failed("analysis", error)
            return [None]
