"""What the analysis found in one trace. Only a judge's words can quote a prompt."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from otel_attribution.schemas.steps import StepKind, Trace

TraceStatus = Literal["complete", "partial", "skipped"]
Role = Literal["root_cause", "downstream"]
Source = Literal["model", "judge", "feedback"]

REPORT_VERSION = 1
# What stands for a root cause's signal when it is a guess, or only a judge or feedback names it.
NO_SIGNAL, JUDGE_SIGNAL, FEEDBACK_SIGNAL = "none", "judge", "feedback"


@dataclass(slots=True)
class Evidence:
    """One signal's finding on one step."""

    signal: str
    value: float  # 0 to 1: how strongly the signal holds.
    category: str  # A TRAIL leaf.
    reason: str
    hard: bool = False  # Enough to flag a run without calibration.


@dataclass(slots=True)
class StepReport:
    span_id: str
    parent_span_id: str | None  # The parent step; None for a run's top step.
    kind: StepKind
    agent: str
    operator: str
    input_tokens: int | None
    output_tokens: int | None
    failed: bool
    score: float  # The share of normal steps that score lower.
    rank: int  # 1 is the likeliest cause in the trace, if it failed.
    anomalous: bool = False
    reason: str | None = None
    role: Role | None = None
    category: str | None = None
    caused_by: str | None = None
    evidence: list[Evidence] = field(default_factory=list)  # Strongest first.


@dataclass(slots=True)
class RootCause:
    span_id: str
    agent: str
    category: str
    summary: str
    confidence: float
    signal: str = NO_SIGNAL  # The evidence behind it.
    advice: str = ""  # One sentence on what to change.
    issue: str = ""  # Equal for the same signal, agent and tool.


@dataclass(slots=True)
class JudgedError:
    """One error that a judge found."""

    span_id: str
    step: int  # Its place in its run, which orders the errors.
    category: str
    evidence: str
    confidence: float
    caused_by: str | None = None
    edge: Literal["validated", "observed"] | None = None  # The graph's edge that suggested it.


@dataclass(slots=True)
class RunReport:
    """The verdict on one run, whose top span is `span_id`."""

    span_id: str
    score: float
    anomalous: bool
    root_cause: RootCause | None = None  # None for a healthy run.
    chain: list[str] = field(default_factory=list)  # Categories from cause to symptom.
    source: Source = "model"


@dataclass(slots=True)
class Report:
    """A trace's verdict, which is that of its worst run, with each run's and each step's."""

    trace_id: str
    score: float
    anomalous: bool
    status: TraceStatus
    warnings: list[str]
    root_cause: RootCause | None
    steps: list[StepReport]  # In start order.
    runs: list[RunReport]
    calibrated: bool
    model_version: str
    version: int = REPORT_VERSION
    source: Source = "model"
    errors: list[JudgedError] = field(default_factory=list)  # Empty without a judge.
    conversation_id: str | None = None
    changes: list[str] = field(default_factory=list)  # Names that are new since fitting.

    def to_dict(self) -> dict[str, Any]:
        """The object that `analyze --json` prints."""
        return asdict(self)


@dataclass(slots=True)
class Analysis:
    """A report beside the steps that it is about; `report.runs` matches `trace.runs`."""

    trace: Trace
    report: Report
    signal_errors: tuple[str, ...] = ()  # One for each run on which a user's signal failed.


def worst(runs: list[RunReport]) -> RunReport:
    return max(runs, key=lambda run: (run.anomalous, run.score))
