"""Counts of every run's steps and findings, and its tokens and time."""

from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, TypeVar

from opentelemetry.metrics import Meter

from otel_attribution._internal.unicode import truncate_utf8
from otel_attribution.schemas.report import StepReport
from otel_attribution.schemas.steps import ErrorKind, Run, Step, StepKind
from otel_attribution.scoring.parsed_run import is_call
from otel_attribution.scoring.signals.endings import cut_off
from otel_attribution.scoring.signals.errors import empty_result

OTHER = "other"
MAX_AGENTS = 32
MAX_TOOLS = 200  # Pairs of an agent and a tool.
MAX_FINDINGS = 1000  # Triples of an agent, a tool and a signal.
_MAX_LABEL_BYTES = 100
_TOKEN_BUCKETS = tuple(float(2**power) for power in range(6, 23))
_RUN_SECONDS_BUCKETS = (0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600, 1800, 3600)
_MAX_PENDING = 2048  # Steps. More are published without waiting for a collection.

_INTERRUPTIONS = {
    ErrorKind.PAUSE: "paused",
    ErrorKind.CANCELLED: "cancelled",
    ErrorKind.BLOCKED: "blocked",
}
# The outcomes that the alert rules compare with their recent level.
_WATCHED = {
    StepKind.TOOL: ("error", "empty"),
    StepKind.RETRIEVAL: ("error", "empty"),
    StepKind.LLM: ("error", cut_off.name),
}

_Key = TypeVar("_Key")


class _SeenStep(NamedTuple):
    agent: str
    kind: StepKind
    tool: str
    outcome: str
    signals: frozenset[str]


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
    """Steps are summed until metrics are collected, because each call to an instrument is slow."""

    def __init__(self, meter: Meter, labels: Labels) -> None:
        self._labels = labels
        self._pending: deque[tuple[_SeenStep, int]] = deque()  # With each one's nanoseconds.
        self._started: set[tuple[str, StepKind, str]] = set()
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
        self._step_seconds = meter.create_counter(
            "attribution.steps.duration", "s", "The time of steps, by agent, kind and tool."
        )

    def add(self, run: Run, reports: Mapping[str, StepReport], is_complete: bool) -> None:
        for step in run.steps:
            if step.end_ns is not None and (report := reports.get(step.span_id)):
                signals = frozenset([piece.signal for piece in report.evidence])
                tool = step.operator if is_call(step) else ""
                seen = _SeenStep(step.agent, step.kind, tool, _outcome(step, signals), signals)
                self._pending.append((seen, step.end_ns - step.start_ns))
        if len(self._pending) >= _MAX_PENDING:
            self.publish()
        if is_complete:  # A part of a run would read as a cheap run.
            self._record_costs(run)

    def publish(self) -> None:
        """Bring the counters up to date. Any thread may call it."""
        totals: defaultdict[_SeenStep, list[int]] = defaultdict(list)
        with suppress(IndexError):
            for _ in range(len(self._pending)):
                seen, nanoseconds = self._pending.popleft()
                totals[seen].append(nanoseconds)
        for seen, durations in totals.items():
            self._count(seen, len(durations), sum(durations) / 1e9)

    def _count(self, seen: _SeenStep, count: int, seconds: float) -> None:
        agent = self._labels.agent(seen.agent)
        tool = seen.tool and self._labels.tool(agent, seen.tool)
        labels = {"agent": agent, "kind": seen.kind.value, "tool": tool}
        if (agent, seen.kind, tool) not in self._started:
            self._started.add((agent, seen.kind, tool))
            for outcome in _WATCHED.get(seen.kind, ()):
                self._steps.add(0, labels | {"outcome": outcome})
        self._steps.add(count, labels | {"outcome": seen.outcome})
        self._step_seconds.add(seconds, labels)
        for signal in seen.signals:
            has_room = _admit(self._finding_keys, (agent, tool, signal), MAX_FINDINGS)
            where = {"agent": agent, "tool": tool} if has_room else {"agent": OTHER, "tool": OTHER}
            self._findings.add(count, where | {"signal": signal})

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


def _outcome(step: Step, signals: frozenset[str]) -> str:
    if step.error is not None:
        return _INTERRUPTIONS.get(step.error, "error")
    if step.finish_reason == "length":
        return cut_off.name
    return "empty" if empty_result.name in signals else "ok"


def _admit(known: set[_Key], key: _Key, limit: int) -> bool:
    if key not in known and len(known) < limit:
        known.add(key)
    return key in known
