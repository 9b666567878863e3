"""Analyses in a terminal: trees of the runs that matter most, then a summary."""

from collections import Counter
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from otel_attribution._internal.text import one_line, plural
from otel_attribution.reports.lines import labelled, print_lines
from otel_attribution.reports.run_view import RunView
from otel_attribution.schemas.report import Analysis, Report

# Up to this many runs, each gets a tree. Beyond it, only flagged ones do.
_FEW_RUNS = 5
_MAX_TREES = 10
_MAX_FLAGGED_LINES = 40
_MAX_HEALTHY_LINES = 10
_MAX_WARNINGS = 20
_TOP_CAUSES = 5
_ASCII = str.maketrans("│├└─…·→◀✗✓", "|+`-~-><x+")


def print_analysis(console: Console, analysis: Analysis) -> None:
    """Print one trace: each run's tree and verdict, and the trace's warnings."""
    report = TerminalReport(console)
    report.add(analysis)
    report.flush()


class TerminalReport:
    """Prints analyses as they come, more briefly once there are many. `whole` condenses nothing."""

    def __init__(self, console: Console, whole: bool = False) -> None:
        self._console = console
        self._whole = whole
        self._waiting: list[Analysis] = []
        self._counts: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()
        self._warnings: set[str] = set()
        self._after_brief = False

    def add(self, analysis: Analysis) -> None:
        self._counts.update(
            traces=1,
            runs=len(analysis.report.runs),
            steps=len(analysis.report.steps),
            empty=not analysis.report.runs,
            uncalibrated=bool(analysis.report.runs) and not analysis.report.calibrated,
        )
        # How to show the first runs depends on whether many follow.
        self._waiting.append(analysis)
        if self._are_many():
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        for analysis in waiting:
            report = analysis.report
            by_id = {step.span_id: step for step in report.steps}
            for run, run_report in zip(analysis.trace.runs, report.runs, strict=True):
                self._show(RunView(run, run_report, report, by_id))
            if not report.runs and (self._whole or not self._are_many()):
                self._print([Text(f"· trace {report.trace_id} has no agent steps", "dim")], True)
            self._counts["unread"] += bool(analysis.trace.unread)
            self._show_warnings(report)

    def finish(self) -> None:
        self.flush()
        self._print(self._summary())

    def _are_many(self) -> bool:
        return self._counts["runs"] + self._counts["empty"] > _FEW_RUNS

    def _show(self, view: RunView) -> None:
        state = "flagged" if view.is_flagged else "healthy"
        self._counts[state] += 1
        if cause := view.run_report.root_cause:
            where = f"{view.cause.kind.value} {view.cause.operator}" if view.cause else cause.agent
            self._causes[one_line(f"{cause.category} at {where}", 100)] += 1
        trees = _MAX_TREES if view.is_flagged else 0
        lines = _MAX_FLAGGED_LINES if view.is_flagged else _MAX_HEALTHY_LINES
        if self._whole or not self._are_many() or self._counts[state] <= trees:
            self._print([*view.lines(self._console, self._whole), Text()])
        elif self._counts[state] <= trees + lines:
            self._print([view.brief()], brief=True)
        else:
            self._counts["unlisted"] += 1

    def _show_warnings(self, report: Report) -> None:
        """Each once: most are about the app's set-up, and so are the same for all its traces."""
        lines: list[Text] = []
        for warning in report.warnings:
            is_full = len(self._warnings) >= _MAX_WARNINGS
            if not self._whole and (is_full or warning in self._warnings):
                self._counts["repeated warnings"] += 1
                continue
            self._warnings.add(warning)
            body = Text.assemble((one_line(warning), "yellow"))
            if self._are_many():  # The run above may be another trace's.
                body.append(f" (trace {report.trace_id})", "dim")
            lines += labelled(self._console, "  Warning  ", body)
        if lines:
            self._print([*lines, Text()])

    def _summary(self) -> Iterable[Text]:
        counts = self._counts
        flagged = counts["flagged"]
        yield Text.assemble(
            (f"{plural(counts['runs'], 'run')} in {plural(counts['traces'], 'trace')}", "bold"),
            f", {plural(counts['steps'], 'step')}: ",
            (f"{flagged:,} flagged", "bold red") if flagged else ("none flagged", "bold green"),
        )
        if flagged > 1:
            for cause, count in self._causes.most_common(_TOP_CAUSES):
                yield Text.assemble((f"{count:>6,}  ", "red"), cause)
        notes = {
            "empty": f"{plural(counts['empty'], 'trace')} had no agent, model or tool spans; "
            "`otel-attribution doctor` says what is missing.",
            "unread": f"{plural(counts['unread'], 'trace')} had model or tool calls that could "
            "not be read, and may have failed unseen.",
            "unlisted": f"Not listed: {plural(counts['unlisted'], 'run')}; see --all or --json.",
            "repeated warnings": f"Not shown: {plural(counts['repeated warnings'], 'warning')}, "
            "repeated or past the first few; --json has each trace's.",
            "uncalibrated": "The model is not calibrated to this app, so only hard evidence flags "
            "a run: a loop, a reported failure or an error that ends it. To catch more, run "
            "`otel-attribution calibrate` or `train` on your own runs and pass --model.",
        }
        for key, note in notes.items():
            if counts[key]:
                yield from labelled(self._console, "", Text(note, "dim"))

    def _print(self, lines: Iterable[Text], brief: bool = False) -> None:
        """One-line entries stand together, with a blank line between them and anything else."""
        gap = [Text()] if self._after_brief and not brief else []
        self._after_brief = brief
        print_lines(self._console, [*gap, *lines], _ASCII)
