"""The spans of one trace that are known so far, linked by their parents."""

from collections.abc import Iterable, Iterator

from otel_attribution.ingest.parsed_span import ParsedSpan
from otel_attribution.processors.assembly.host import StartedSpan

SpanIds = dict[str, None]  # An ordered set.


class SpanTree:
    """Only its `TraceBuffer` calls the methods that change it."""

    __slots__ = ("callers", "children", "ended", "missing", "open", "roots")

    def __init__(self) -> None:
        self.open: dict[str, StartedSpan] = {}
        self.ended: dict[str, ParsedSpan] = {}
        self.children: dict[str | None, SpanIds] = {}
        # Not sets, which the garbage collector would visit.
        self.roots: SpanIds = {}
        self.missing: SpanIds = {}  # Parents in this process that have not been seen.
        self.callers: SpanIds = {}  # Parents in other processes that have not been seen.

    def __contains__(self, span_id: str | None) -> bool:
        return span_id in self.ended or span_id in self.open

    def add_open(self, span: StartedSpan) -> None:
        self.open[span.span_id] = span
        self.children.setdefault(span.parent_id, {})[span.span_id] = None

    def remove_open(self, span_id: str) -> None:
        self._unlink(span_id, self.open.pop(span_id).parent_id)

    def add_ended(self, span_id: str, span: ParsedSpan, is_root: bool) -> None:
        self.ended[span_id] = span
        self.children.setdefault(span.parent_id, {})[span_id] = None
        self.missing.pop(span_id, None)
        self.callers.pop(span_id, None)
        if is_root:
            self.roots[span_id] = None
        if span.parent_id and span.parent_id not in self:
            (self.callers if is_root else self.missing)[span.parent_id] = None

    def remove_ended(self, span_id: str) -> None:
        parent_id = self.ended.pop(span_id).parent_id
        self._unlink(span_id, parent_id)
        self.roots.pop(span_id, None)
        if parent_id and parent_id not in self.children:
            self.missing.pop(parent_id, None)
            self.callers.pop(parent_id, None)

    def subtrees(self, span_ids: Iterable[str]) -> SpanIds:
        """These spans and their descendants."""
        found: SpanIds = {}
        stack = list(span_ids)
        while stack:
            if (span_id := stack.pop()) not in found:
                found[span_id] = None
                stack.extend(self.children.get(span_id, ()))
        return found

    def ancestors(self, span_id: str) -> Iterator[str]:
        """Those in this process, nearest first. The last may be missing."""
        for _ in range(len(self.ended) + len(self.open)):  # Bad input may hold a cycle.
            span = self.ended.get(span_id) or self.open.get(span_id)
            if span is None or span.parent_id is None or span_id in self.roots:
                return
            span_id = span.parent_id
            yield span_id

    def with_ancestors(self, span_ids: Iterable[str]) -> SpanIds:
        found = dict.fromkeys(span_ids)
        for span_id in list(found):
            for ancestor_id in self.ancestors(span_id):
                if ancestor_id in found:
                    break
                found[ancestor_id] = None
        return found

    def known(self, span_ids: Iterable[str]) -> list[str]:
        return [each for each in span_ids if each in self]

    def may_be_run_root(self, span_id: str) -> bool:
        span = self.ended[span_id]
        return span.is_agent or span_id in self.roots or span.parent_id not in self

    def _unlink(self, span_id: str, parent_id: str | None) -> None:
        siblings = self.children[parent_id]
        del siblings[span_id]
        if not siblings:
            del self.children[parent_id]
