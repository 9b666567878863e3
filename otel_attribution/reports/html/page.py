"""Gather analyses for one page, whose size is bounded however many there are."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from otel_attribution._internal.text import plural
from otel_attribution.episodes.building import build_episodes, start_time
from otel_attribution.episodes.privacy import name
from otel_attribution.error_graph.building import Onsets
from otel_attribution.error_graph.events import onsets, signal_events
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.reports.clusters.members import Member
from otel_attribution.reports.html import overviews
from otel_attribution.reports.html.document import data_block, document
from otel_attribution.reports.html.run_data import Data, RunData
from otel_attribution.schemas.graph import ErrorGraph
from otel_attribution.schemas.report import Analysis, Report

PAGE_VERSION = 1
MAX_BYTES = 40 * 2**20
_MAX_WARNINGS = 200
_MAX_RUN_WARNINGS = 20

# Flagged, then the score, then known to have failed, then the earlier in the input.
Priority = tuple[bool, float, bool, int]


@dataclass(order=True, slots=True)
class _Kept:
    priority: Priority
    entry: Data = field(compare=False)
    block: str = field(compare=False)
    member: Member | None = field(compare=False)


class Page:
    """Keeps the runs that matter most, up to `max_bytes` of their data."""

    def __init__(self, sources: Sequence[str], max_bytes: int = MAX_BYTES) -> None:
        self._sources = sources
        self._bytes_left = max_bytes
        self._kept: list[_Kept] = []  # A heap, with the next run to drop on top.
        self._best_dropped: Priority = (False, -1.0, False, 0)
        self._counts = Counter(runs=0, flagged=0, traces=0, empty=0)
        self._warnings: Counter[str] = Counter()
        self._onsets: list[Onsets] = []
        self._members: list[Member] = []
        self._run_times: list[datetime] = []
        self._model_version = ""

    @property
    def left_out(self) -> str | None:
        """What to tell the reader, if some runs did not fit."""
        if not (count := self._counts["runs"] - len(self._kept)):
            return None
        return (
            f"the page is full, and leaves out the {plural(count, 'run')} that scored lowest; "
            "analyze fewer traces at a time, or use --json"
        )

    def add(self, analysis: Analysis) -> None:
        report = analysis.report
        self._model_version = report.model_version
        self._counts.update(traces=1, empty=int(not report.runs))
        warnings = self._note_warnings(report)
        if report.runs:
            self._onsets.append(onsets(signal_events(analysis)))
        by_id = {step.span_id: step for step in report.steps}
        for run, run_report in zip(analysis.trace.runs, report.runs, strict=True):
            self._counts.update(runs=1, flagged=int(run_report.anomalous))
            number = self._counts["runs"]
            priority = (run_report.anomalous, run_report.score, run.success is False, -number)
            step_reports = [by_id[step.span_id] for step in run.steps]
            alone = Analysis(
                replace(analysis.trace, runs=[run]),
                replace(report, runs=[run_report], steps=step_reports),
            )
            member = next(map(Member.of, build_episodes(alone)), None)
            if member:
                self._members.append(member)
            if time := start_time(run):
                self._run_times.append(time)
            if priority < self._best_dropped:
                continue
            entry, detail = RunData(run, run_report, report, step_reports).build()
            entry |= {"block": f"data-{number}", "warnings": warnings}
            self._keep(_Kept(priority, entry, data_block(entry["block"], detail), member))

    def render(self, graph: ErrorGraph) -> Iterator[str]:
        """The page, in pieces. `graph` is the one that the analysis used."""
        kept = sorted(self._kept, reverse=True)
        summary = {
            "version": PAGE_VERSION,
            "sources": list(map(name, self._sources)),
            "model": name(self._model_version),
            "counts": self._counts,
            "leftOut": self.left_out,
            "warnings": self._warnings.most_common(),
            "definitions": list(load_taxonomy("trail").categories.items()),
            "runs": [run.entry for run in kept],
            "issues": overviews.issues(self._members, self._run_times),
            "clusters": overviews.clusters(run.member for run in kept if run.member),
            "graphs": overviews.graphs(self._onsets, graph),
        }
        return document([data_block("data", summary), *(run.block for run in kept)])

    def _keep(self, run: _Kept) -> None:
        heapq.heappush(self._kept, run)
        self._bytes_left -= len(run.block)
        while self._bytes_left < 0 and len(self._kept) > 1:
            dropped = heapq.heappop(self._kept)
            self._bytes_left += len(dropped.block)
            self._best_dropped = dropped.priority

    def _note_warnings(self, report: Report) -> list[str]:
        warnings = list(dict.fromkeys(map(name, report.warnings)))
        for warning in warnings:
            if warning in self._warnings or len(self._warnings) < _MAX_WARNINGS:
                self._warnings[warning] += 1
            else:
                self._counts["unlistedWarnings"] += 1
        return warnings[:_MAX_RUN_WARNINGS]
