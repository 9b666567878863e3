"""One run as lines of styled text. All of it is `Text`, so nothing in a span is read as markup."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from otel_attribution._internal.caching import cached_property
from otel_attribution._internal.text import one_line, plural
from otel_attribution.reports.lines import labelled
from otel_attribution.reports.outline import Row, outline
from otel_attribution.schemas.report import JudgedError, Report, RunReport, StepReport
from otel_attribution.schemas.steps import ErrorKind, Run, Step, StepKind

_KIND_STYLES = {
    StepKind.AGENT: "magenta",
    StepKind.LLM: "blue",
    StepKind.TOOL: "cyan",
    StepKind.RETRIEVAL: "green",
}
_ERROR_MARKS = {
    ErrorKind.RAISED: "error",
    ErrorKind.RETURNED: "error",
    ErrorKind.PROPAGATED: "passed it on",
    ErrorKind.PAUSE: "paused",
    ErrorKind.CANCELLED: "cancelled",
    ErrorKind.BLOCKED: "blocked",
}
_MOST_NOTABLE = 8
_NAME_LIMIT = 80
_NOTE_LIMIT = 300
_MARK_WIDTH = 15


@dataclass
class RunView:
    run: Run
    run_report: RunReport
    report: Report
    by_id: dict[str, StepReport]

    @cached_property
    def cause(self) -> Step | None:
        cause = self.run_report.root_cause
        return next((s for s in self.run.steps if cause and s.span_id == cause.span_id), None)

    @cached_property
    def top_ranked(self) -> Step | None:
        """In a run that was not flagged, where to look first if it was wrong all the same."""
        if self.is_flagged or len(self.run.steps) < 3:
            return None
        return min(self.run.steps, key=lambda step: self.by_id[step.span_id].rank)

    @cached_property
    def first_with(self) -> dict[str | None, Step]:
        """By reason. A loop gives the same one again and again, and once is enough to read."""
        return {self.by_id[step.span_id].reason: step for step in reversed(self.run.steps)}

    @cached_property
    def judged(self) -> dict[str, list[JudgedError]]:
        """A judge's errors, by span id."""
        found: dict[str, list[JudgedError]] = {}
        for error in self.report.errors:
            found.setdefault(error.span_id, []).append(error)
        return found

    @property
    def is_flagged(self) -> bool:
        return self.run_report.anomalous or self.run_report.root_cause is not None

    def brief(self) -> Text:
        """The whole run in one line."""
        line = Text.assemble(self._badge(), " ", (self.report.trace_id, "dim"), " ")
        if cause := self.run_report.root_cause:
            return line.append(f"{_name(self.cause)}: {one_line(cause.summary, _NOTE_LIMIT)}")
        return line.append(f"{_name(self.run.steps[0])} · {plural(len(self.run.steps), 'step')}")

    def lines(self, console: Console, whole: bool) -> Iterator[Text]:
        flag = "failed" if self.run.success is False else "anomalous"
        state = (flag, "bold red") if self.is_flagged else ("not flagged", "bold green")
        yield Text.assemble(self._badge(), " ", state, ("  trace ", "dim"), self.report.trace_id)
        yield from labelled(console, "  ", Text(" · ".join(self._totals()), "dim"))
        task = self.run.conversation_task
        notes = {"conversation": self.run.conversation_id, "task": task}
        if task != self.run.task:
            notes["this turn"] = self.run.task
        for label, text in notes.items():
            if text:
                yield Text.assemble((f"  {label}: ", "dim"), one_line(text, _NOTE_LIMIT))
        yield Text()
        yield from self._tree(console, whole)
        yield from self._explanation(console)

    def _badge(self) -> tuple[str, str]:
        if self.is_flagged:
            return "✗", "bold red"
        return ("?", "yellow") if self.report.status == "partial" else ("✓", "green")

    def _totals(self) -> list[str]:
        steps = self.run.steps
        tokens = sum((step.input_tokens or 0) + (step.output_tokens or 0) for step in steps)
        totals = [
            one_line(self.run.service or "", _NAME_LIMIT),
            plural(len(steps), "step"),
            _duration(steps[0]),
            plural(tokens, "token") if tokens else "",
            f"score {self.run_report.score:.2f}"
            + ("" if self.report.calibrated else " (uncalibrated)"),
            "judged" if self.run_report.source == "judge" else "",
            "partial trace" if self.report.status == "partial" else "",
        ]
        return list(filter(None, totals))

    def _tree(self, console: Console, whole: bool) -> Iterator[Text]:
        steps = self.run.steps
        rows = outline([step.parent for step in steps], self._notable(), whole)
        shown = [(row, steps[row.step]) for row in rows if row.step is not None]
        labels = {step.span_id: self._label(row, step) for row, step in shown}
        cells = self._columns([step for _, step in shown], console.width)
        room = console.width - len(cells[""]) - _MARK_WIDTH
        width = max(min(max(label.cell_len for label in labels.values()), room), 16)
        yield Text(" " * width + cells[""], "dim")
        for row in rows:
            if row.step is None:
                yield Text(f"  {row.guide}… {plural(row.hidden, 'step')} not shown", "dim")
                continue
            step = steps[row.step]
            label = labels[step.span_id]
            label.truncate(width, overflow="ellipsis", pad=True)
            mark, style = self._mark(step)
            yield Text.assemble(label, (cells[step.span_id], style), (mark and f"  {mark}", style))
            for note in self._notes(step):
                yield from labelled(console, f"  {row.guide_below}", Text(note, style), repeat=True)

    def _notable(self) -> list[int]:
        """The cause first, then by rank. In a run with nothing wrong, the top-ranked step."""
        found = [self.by_id[step.span_id] for step in self.run.steps]
        ranked = sorted(
            range(len(found)), key=lambda i: (self.run.steps[i] is not self.cause, found[i].rank)
        )
        is_marked = [s.role or s.anomalous or s.failed or s.span_id in self.judged for s in found]
        return [*ranked[:1], *[i for i in ranked if is_marked[i]][:_MOST_NOTABLE]]

    def _label(self, row: Row, step: Step) -> Text:
        name = step.model if step.kind is StepKind.LLM and step.model else step.operator
        label = Text.assemble(
            (f"  {row.guide}", "dim"),
            (f"{step.kind.value} ", _KIND_STYLES.get(step.kind, "dim")),
            (one_line(name, _NAME_LIMIT), "bold red" if step is self.cause else ""),
        )
        above = self.run.steps[step.parent].agent if row.under_parent else ""
        if step.agent and step.agent not in (above, name):
            label.append(f" ({one_line(step.agent, _NAME_LIMIT)})", "magenta")
        return label

    def _columns(self, steps: list[Step], screen_width: int) -> dict[str, str]:
        """Aligned columns by span id, with the heading under "". Empty columns are left out."""
        columns = [["score", *(f"{self.by_id[step.span_id].score:.2f}" for step in steps)]]
        if screen_width >= 70:
            columns[:0] = [["time", *map(_duration, steps)], ["tokens", *map(_tokens, steps)]]
        sized = [(cells, max(map(len, cells)) + 2) for cells in columns if any(cells[1:])]
        return {
            key: "".join(cells[index].rjust(width) for cells, width in sized)
            for index, key in enumerate(["", *(step.span_id for step in steps)])
        }

    def _mark(self, step: Step) -> tuple[str, str]:
        found = self.by_id[step.span_id]
        if step is self.cause:
            return "◀ root cause", "bold red"
        if found.role == "downstream":
            return "downstream", "yellow"
        if found.anomalous:
            return "anomalous", "yellow"
        if step.resolved:
            return "recovered", "yellow"
        if step.error:
            return _ERROR_MARKS[step.error], "yellow"
        if step is self.top_ranked:
            return "ranked first", "dim"
        return "open" if step.end_ns is None else "", "dim"

    def _notes(self, step: Step) -> list[str]:
        found = self.by_id[step.span_id]
        began_here = step.error in (ErrorKind.RAISED, ErrorKind.RETURNED)
        errors = self.judged.get(step.span_id, [])
        cause = self.run_report.root_cause if step is self.cause else None
        # When the judge's verdict stands, a step's reason is one of its errors.
        is_explained = bool(cause) or (bool(errors) and self.run_report.source == "judge")
        explained_category = cause.category if cause and self.run_report.source == "judge" else None
        notes = [
            None if is_explained or self.first_with[found.reason] is not step else found.reason,
            *(_judged_note(error) for error in errors if error.category != explained_category),
            (step.error_message or "").partition("Traceback (most")[0] if began_here else None,
        ]
        return [one_line(note, _NOTE_LIMIT) for note in notes if note]

    def _explanation(self, console: Console) -> Iterator[Text]:
        if top_ranked := self.top_ranked:
            hint = f"If it was wrong, look first at {_name(top_ranked)}, span {top_ranked.span_id}."
            yield Text()
            yield from labelled(console, "  ", Text(hint, "dim"))
        cause = self.run_report.root_cause
        if cause is None:
            return
        where = Text(_name(self.cause), "bold")
        if cause.agent and cause.agent != (self.cause and self.cause.operator):
            where.append(f" in {one_line(cause.agent, _NAME_LIMIT)}")
        by_judge = ", by the judge" if self.run_report.source == "judge" else ""
        kind = f"{one_line(cause.category)} (confidence {cause.confidence:.0%}{by_judge})"
        yield Text()
        yield from labelled(console, "  Cause  ", where + Text(f"  span {cause.span_id}", "dim"))
        yield from labelled(console, "  Why    ", Text(one_line(cause.summary, 2 * _NOTE_LIMIT)))
        yield from labelled(console, "  Kind   ", Text(kind))
        if cause.advice:
            yield from labelled(console, "  Advice ", Text(one_line(cause.advice, _NOTE_LIMIT)))
        if cause.issue:
            issue = Text.assemble(cause.issue, (f"  signal {one_line(cause.signal)}", "dim"))
            yield from labelled(console, "  Issue  ", issue)
        if len(chain := self.run_report.chain) > 1:
            yield from labelled(console, "  Chain  ", Text(one_line(" → ".join(chain))))
        if self.cause:
            excerpts = {"  Input  ": self.cause.input, "  Output ": self.cause.output}
            for label, excerpt in excerpts.items():
                if excerpt:
                    yield Text.assemble((label, "dim"), one_line(excerpt, _NOTE_LIMIT))


def _judged_note(error: JudgedError) -> str:
    link = ", from an observed link" if error.edge == "observed" else ""
    return f"{error.category} (judge, {error.confidence:.0%}{link}): {error.evidence}".rstrip(": ")


def _name(step: Step | None) -> str:
    return f"{step.kind.value} {one_line(step.operator, _NAME_LIMIT)}" if step else "step"


def _duration(step: Step) -> str:
    seconds = ((step.end_ns or step.start_ns) - step.start_ns) / 1e9
    if seconds <= 0:
        return ""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def _tokens(step: Step) -> str:
    counts = (step.input_tokens, step.output_tokens)
    if counts == (None, None):
        return ""
    return " → ".join("?" if count is None else f"{count:,}" for count in counts)
