"""Counts of every run's steps and findings, and its tokens and time."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeVar

from opentelemetry.metrics import Meter

from otel_attribution._internal.unicode import truncate_utf8
from otel_attribution.schemas.report import StepReport
from otel_attribution.schemas.steps import ErrorKind, Run, Step, StepKind
from otel_attribution.scoring.parsed_run import is_call

OTHER = "other"
MAX_AGENTS = 32
MAX_TOOLS = 200  # Pairs of an agent and a tool.
MAX_FINDINGS = 1000  # Triples of an agent, a tool and a signal.
_MAX_LABEL_BYTES = 100
_TOKEN_BUCKETS = tuple(float(2**power) for power in range(6, 23))
_RUN_SECONDS_BUCKETS = (0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600, 1800, 3600)
_TOOL_SECONDS_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 120)

_EMPTY_SIGNAL = "empty_result"
# The outcomes that the alert rules compare with their recent level.
_WATCHED = {
    StepKind.TOOL: ("error", "empty"),
    StepKind.RETRIEVAL: ("error", "empty"),
    StepKind.LLM: ("error", "cut_off"),
}

_Key = TypeVar("_Key")
_StepKey = tuple[str, StepKind, str]  # The labels of the agent, the kind and the tool.


class Labels:
    """The first few names that are seen, and `other` for the rest."""

    def __init__(self) -> None:
        self._agents: set[str] = set()
        self._tools: set[tuple[str, str]] = set()

    def agent(self, name: str) -> str:
        label = truncate_utf8(name, _MAX_LABEL_BYTES)
        return label if label and _admit(self._agents, label, MAX_AGENTS) else OTHER

    def tool(self, agent_label: str, name: str) -> str:
        label = truncate_utf8(name, _MAX_LABEL_BYTES)
        return label if _admit(self._tools, (agent_label, label), MAX_TOOLS) else OTHER


class StepMetrics:
    """A run's steps are summed first, because each call to an instrument takes microseconds."""

    def __init__(self, meter: Meter, labels: Labels) -> None:
        self._labels = labels
        self._seen: set[_StepKey] = set()
        self._finding_keys: set[tuple[str, str, str]] = set()
        self._steps = meter.create_counter(
            "attribution.steps", "{step}", "Steps, by agent, kind, tool and outcome."
        )
        self._findings = meter.create_counter(
            "attribution.findings", "{finding}", "Steps with evidence, by agent, tool and signal."
        )
        self._tokens = meter.create_histogram(
            "attribution.trace.tokens",
            "{token}",
            "The tokens of each run's model calls.",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self._run_seconds = meter.create_histogram(
            "attribution.trace.duration",
            "s",
            "How long each run took.",
            explicit_bucket_boundaries_advisory=_RUN_SECONDS_BUCKETS,
        )
        self._tool_seconds = meter.create_histogram(
            "attribution.tool.duration",
            "s",
            "How long each tool call or retrieval took.",
            explicit_bucket_boundaries_advisory=_TOOL_SECONDS_BUCKETS,
        )

    def add(self, run: Run, reports: Mapping[str, StepReport], is_complete: bool) -> None:
        steps: Counter[tuple[_StepKey, str]] = Counter()
        findings: Counter[tuple[str, str, str]] = Counter()
        for step in run.steps:
            if step.end_ns is None or (report := reports.get(step.span_id)) is None:
                continue
            agent = self._labels.agent(step.agent)
            tool = self._labels.tool(agent, step.operator) if is_call(step) else ""
            signals = {piece.signal for piece in report.evidence}
            steps[(agent, step.kind, tool), _outcome(step, signals)] += 1
            for signal in signals:
                findings[agent, tool, signal] += 1
            if tool and step.end_ns > step.start_ns:
                self._tool_seconds.record((step.end_ns - step.start_ns) / 1e9, {"tool": tool})
        for (key, outcome), count in steps.items():
            if key not in self._seen:
                self._seen.add(key)
                self._start_at_zero(key)
            self._count(key, outcome, count)
        for (agent, tool, signal), count in findings.items():
            if not _admit(self._finding_keys, (agent, tool, signal), MAX_FINDINGS):
                agent = tool = OTHER
            self._findings.add(count, {"agent": agent, "tool": tool, "signal": signal})
        if is_complete:  # A part of a run would read as a cheap run.
            self._record_costs(run)

    def _start_at_zero(self, key: _StepKey) -> None:
        for outcome in _WATCHED.get(key[1], ()):
            self._count(key, outcome, 0)

    def _count(self, key: _StepKey, outcome: str, count: int) -> None:
        agent, kind, tool = key
        self._steps.add(
            count, {"agent": agent, "kind": kind.value, "tool": tool, "outcome": outcome}
        )

    def _record_costs(self, run: Run) -> None:
        top = run.steps[0]
        agent = self._labels.agent(top.agent)
        if top.end_ns is not None and top.end_ns > top.start_ns:
            self._run_seconds.record((top.end_ns - top.start_ns) / 1e9, {"agent": agent})
        inputs = [step.input_tokens for step in run.steps if step.input_tokens is not None]
        outputs = [step.output_tokens for step in run.steps if step.output_tokens is not None]
        for kind, counts in (("input", inputs), ("output", outputs)):
            if counts:
                self._tokens.record(sum(counts), {"agent": agent, "type": kind})


def _outcome(step: Step, signals: set[str]) -> str:
    if step.error is not None:
        return (
            "error" if step.failed else "paused" if step.error is ErrorKind.PAUSE else "cancelled"
        )
    if step.finish_reason == "length":
        return "cut_off"
    return "empty" if _EMPTY_SIGNAL in signals else "ok"


def _admit(known: set[_Key], key: _Key, limit: int) -> bool:
    if key not in known and len(known) < limit:
        known.add(key)
    return key in known
