"""Separate a root cause from its symptoms, in one pass over the steps after it.

A step is downstream only if `_ChainBuilder.link` ties it to the cause, or to a step that is
already downstream. Coming later is not enough, so an independent error is left without a role.
"""

from collections.abc import Hashable
from typing import NamedTuple

from otel_attribution.error_graph.inference import Links
from otel_attribution.error_graph.symptoms import symptoms
from otel_attribution.schemas.graph import Edge
from otel_attribution.schemas.report import Evidence, StepReport
from otel_attribution.schemas.steps import ErrorKind, Step, StepKind
from otel_attribution.scoring.feature_table import kind_of
from otel_attribution.scoring.features import Kind
from otel_attribution.scoring.parsed_run import ParsedRun, is_call
from otel_attribution.scoring.text.tool_effects import is_write

OBSERVED = "observed, not validated"
# The category of an answer that passes over a failed call.
_IGNORED_ERROR = "Tool Output Misinterpretation"
# The one way in which what a model call reads can make the call itself fail.
_OVERFLOW = "Context Handling Failures"


class Chain(NamedTuple):
    categories: tuple[str, ...] = ()  # From cause to symptom, each once.
    observed: bool = False  # Some link is an edge of the graph that is not validated.

    def explain(self, summary: str) -> str:
        if not self.observed:
            return summary
        return f"{summary}; it may have led to a later error ({self.categories[-1]}, not proven)"


def mark_chain(parsed: ParsedRun, steps: list[StepReport], cause: int, links: Links) -> Chain:
    """Mark the steps downstream of `steps[cause]`, and give the longest chain from it."""
    builder = _ChainBuilder(parsed, steps, links)
    builder.begin(cause)
    for index in range(cause + 1, len(steps)):
        builder.visit(index)
    builder.mark_cancelled()
    # Of equal chains the last is taken, because it ends nearest to what the user saw.
    return max(reversed(builder.chains.values()), key=lambda c: (len(c.categories), not c.observed))


class _ChainBuilder:
    def __init__(self, parsed: ParsedRun, reports: list[StepReport], links: Links) -> None:
        self._parsed, self._steps, self._reports = parsed, parsed.steps, reports
        self._links = links
        self._readers = _readers(parsed.steps)
        self._passed_up = _passed_up(parsed.steps)
        self.chains: dict[int, Chain] = {}  # For the cause, and each step marked so far.
        self._tainted: set[int] = set()  # Marked steps whose values cannot be trusted.
        self._by_work: dict[Hashable, int] = {}
        # The rest hold marked steps that went wrong themselves.
        self._unread: dict[Hashable, int] = {}  # By who will read the result.
        self._by_category: dict[str, int] = {}
        self._last_read: int | None = None
        self._unreported: int | None = None

    def begin(self, cause: int) -> None:
        report = self._reports[cause]
        self.chains[cause] = Chain((report.category,) if report.category else ())
        self._by_work[_work(self._steps[cause])] = cause
        if report.category:
            self._by_category[report.category] = cause
        # A step that was only slow or costly gave the right result.
        if not report.evidence or any(kind_of(e.signal) != "cost" for e in report.evidence):
            self._note_fault(cause)
        if self._shows(cause, "repetition"):
            self._mark_limit(cause)

    def visit(self, index: int) -> None:
        step, report = self._steps[index], self._reports[index]
        own = symptoms(report)
        category = own[0].category if own else None
        source, edge = self.link(index), None
        if index == self._parsed.answer and self._unreported is not None:
            source, category = self._unreported, category or _IGNORED_ERROR
        if source is None and (found := self._edge_into(index, own)):
            edge, piece = found
            source, category = self._by_category[edge.source], piece.category
            basis = "validated" if edge.validated else OBSERVED
            report.reason = f"{piece.reason}; this tends to follow {edge.source} ({basis})"
        if _is_read(step):
            self._last_read = None
        if step.kind is StepKind.LLM:
            self._by_work.pop(_work(step), None)
        if source is None:
            return
        self._mark(index, source, category, observed=bool(edge and not edge.validated))
        self._by_work.setdefault(_work(step), index)
        if self._shows(index, "repetition"):
            self._mark_limit(index)
        if category:
            self._by_category.setdefault(category, index)
            self._note_fault(index)
        # A model call that merely read a bad result may well have coped with it.
        elif is_call(step) or self._used_value(index) is not None:
            self._tainted.add(index)

    def link(self, index: int) -> int | None:
        """The marked step that the trace itself ties this one to."""
        found = (
            self._repeated(index),
            self._last_read if self._shows(index, "after_failed_read") else None,
            self._read_result(index),
            self._was_asked(index),
            self._used_value(index),
        )
        return next((source for source in found if source is not None), None)

    def mark_cancelled(self) -> None:
        """Work that an error above it cut short. It may have begun before the cause."""
        for index, step in enumerate(self._steps):
            below_error = step.parent in self.chains and self._steps[step.parent].failed
            if below_error and index not in self.chains and _was_cancelled(step):
                self._mark(index, step.parent, None)

    def _mark_limit(self, loop: int) -> None:
        """The agent above a loop that then ran out of turns."""
        index = loop
        while (index := self._steps[index].parent) >= 0 and index not in self.chains:
            raised = self._steps[index].error is ErrorKind.RAISED
            if raised and self._has_category(index, self._reports[loop].category):
                self._mark(index, loop, None)
                self._note_fault(index)
                return

    def _repeated(self, index: int) -> int | None:
        work = _work(self._steps[index])
        if work is None or (earlier := self._by_work.get(work)) is None:
            return None
        failed_again = self._steps[index].failed and self._steps[earlier].failed
        return earlier if failed_again or self._shows(index, "repetition") else None

    def _read_result(self, index: int) -> int | None:
        step, reader = self._steps[index], self._readers[index]
        if step.error is ErrorKind.RAISED and not self._has_category(index, _OVERFLOW):
            return None
        is_waiting = step.kind is StepKind.LLM and reader in self._unread
        if is_waiting and self._follows(index, self._unread[reader]):
            return self._unread.pop(reader)
        return None

    def _was_asked(self, index: int) -> int | None:
        """A call that the root cause itself asked for."""
        caller = self._parsed.callers[index]
        if caller not in self._tainted or self._reports[caller].role != "root_cause":
            return None
        asked = {call.name for call in self._steps[caller].tool_calls}
        return caller if self._steps[index].operator in asked else None

    def _used_value(self, index: int) -> int | None:
        return max(self._parsed.sources(index) & self._tainted, default=None)

    def _edge_into(self, index: int, own: list[Evidence]) -> tuple[Edge, Evidence] | None:
        for piece in own:
            for edge in self._links.get(piece.category, ()):
                source = self._by_category.get(edge.source)
                if source is not None and self._follows(index, source):
                    return edge, piece
        return None

    def _mark(self, index: int, source: int, category: str | None, observed: bool = False) -> None:
        """A step with no error of its own takes its source's category."""
        report, before = self._reports[index], self.chains[source]
        report.role, report.caused_by = "downstream", self._reports[source].span_id
        report.category = category or self._reports[source].category
        added = (category,) if category and category not in before.categories else ()
        self.chains[index] = Chain(before.categories + added, before.observed or observed)

    def _note_fault(self, index: int) -> None:
        """Remember a marked step that went wrong itself, and follow its error up the tree."""
        self._tainted.add(index)
        if _is_read(self._steps[index]):
            self._last_read = index
        if self._unreported is None and self._shows(index, "unreported_error"):
            self._unreported = index
        while True:
            step = self._steps[index]
            if step.kind is not StepKind.LLM:
                self._unread.setdefault(self._readers[index], index)
            if index not in self._passed_up or step.parent in self.chains:
                return
            self._mark(step.parent, index, None)
            index = step.parent

    def _shows(self, index: int, kind: Kind) -> bool:
        return any(kind_of(piece.signal) == kind for piece in self._reports[index].evidence)

    def _has_category(self, index: int, category: str | None) -> bool:
        return any(piece.category == category for piece in symptoms(self._reports[index]))

    def _follows(self, index: int, earlier: int) -> bool:
        """Steps that overlap in time ran side by side, and cannot have seen each other's result."""
        end_ns = self._steps[earlier].end_ns
        return end_ns is not None and end_ns <= self._steps[index].start_ns


def _is_read(step: Step) -> bool:
    return is_call(step) and not is_write(step.operator)


def _was_cancelled(step: Step) -> bool:
    return (step.error_message or "").startswith("CancelledError")


def _work(step: Step) -> Hashable:
    """What a repeat of this step would have in common with it; None if that cannot be told."""
    if step.kind is StepKind.LLM:
        return step.agent
    if is_call(step) and step.call_digest is not None:
        return step.agent, step.operator, step.call_digest
    return None


def _readers(steps: list[Step]) -> list[Hashable]:
    """Who gets each step's result. Two copies of one agent that run at once are told apart."""
    owners: list[int] = []
    readers: list[Hashable] = []
    for step in steps:
        above = steps[step.parent] if step.parent >= 0 else None
        is_owner = above is None or above.kind is StepKind.AGENT
        owners.append(step.parent if is_owner else owners[step.parent])
        agent = above.agent if above and step.kind is StepKind.AGENT else step.agent
        readers.append((owners[-1], agent))
    return readers


def _passed_up(steps: list[Step]) -> set[int]:
    """The steps whose error their parent echoes: any that was fatal, and else the last."""
    fatal: set[int] = set()
    last: dict[int, tuple[bool, int, int]] = {}
    for index, step in enumerate(steps):
        if step.failed and step.parent >= 0 and steps[step.parent].error is ErrorKind.PROPAGATED:
            if step.error is ErrorKind.RAISED and not step.recovered:
                fatal.add(index)
            claim = (not _was_cancelled(step), step.end_ns or 0, index)
            last[step.parent] = max(claim, last.get(step.parent, claim))
    return fatal | {index for _, _, index in last.values()}
