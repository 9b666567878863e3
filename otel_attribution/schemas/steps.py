"""The dialect-neutral tree of steps. `None` always means that the spans did not say."""

from dataclasses import dataclass, field
from enum import StrEnum

from otel_attribution.schemas.span import Event

# The most characters kept of any one text, as head and tail, alike in training and inference.
TEXT_LIMIT = 4000


class StepKind(StrEnum):
    AGENT = "agent"
    LLM = "llm"
    TOOL = "tool"
    RETRIEVAL = "retrieval"
    GUARDRAIL = "guardrail"
    WORKFLOW = "workflow"  # A run's top span that is no agent, or a node of the app's own graph.


class ErrorKind(StrEnum):
    RAISED = "raised"  # The error began here.
    PROPAGATED = "echo"  # A descendant's error passed through.
    RETURNED = "returned"  # Error text under an OK status.
    PAUSE = "pause"  # Recorded as an error, but only a wait for a person's approval.


@dataclass(slots=True, frozen=True)
class ToolCall:
    name: str
    arguments: str


@dataclass(slots=True)
class Step:
    span_id: str
    parent: int  # Index into the run's steps; -1 for its top step.
    kind: StepKind
    agent: str
    operator: str  # The tool's or agent's name, or "chat" for a model call. Never holds an id.
    start_ns: int
    end_ns: int | None  # None while the span is open.
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    input: str | None = None  # A tool's arguments, or the new messages other than tool results.
    output: str | None = None  # A tool's result, or the reply's text without its tool calls.
    instructions: str | None = None  # The system prompt.
    tool_results: str | None = None  # Tool results that a model call reads for the first time.
    tool_calls: tuple[ToolCall, ...] = ()  # What a model call asked for.
    tools_offered: tuple[str, ...] = ()
    documents: tuple[str, ...] = ()  # Ids of the documents that a retrieval found.
    finish_reason: str | None = None  # "stop", "tool_calls", "length", "content_filter" or other.
    call_digest: int | None = None  # Equal for calls with equal arguments, however long or spaced.
    clipped: bool = False  # Some text was longer than the limit.
    error: ErrorKind | None = None
    error_message: str | None = None  # "Type: message". It may quote private text.
    recovered: bool = False  # The error began here, and the run went on past it.

    @property
    def failed(self) -> bool:
        return self.error is not None and self.error is not ErrorKind.PAUSE


@dataclass(slots=True)
class Outcome:
    """What the app or an evaluator reported about a run."""

    success: bool | None
    score: float | None = None
    label: str | None = None
    rubric: dict[str, float] = field(default_factory=dict)


@dataclass(slots=True)
class Run:
    """An outermost agent's subtree, else a local root's. `steps[0]` is its top span.

    Steps are in start order, except that a parent always precedes its children.
    """

    steps: list[Step]
    local_root_id: str  # The highest span above the run in this process; often the top span.
    task: str | None = None
    outcome: Outcome | None = None
    crashed: bool = False  # An error reached the top span or the local root, or ended the run.
    events: list[tuple[str, Event]] = field(default_factory=list)  # (step's span id, our event)
    service: str | None = None
    service_version: str | None = None
    synthetic: bool = False  # Generated, not recorded.

    @property
    def ended(self) -> bool:
        return self.steps[0].end_ns is not None

    @property
    def success(self) -> bool | None:
        """The outcome, if known. An error that reaches the root counts as one."""
        if self.crashed:
            return False
        return self.outcome.success if self.outcome else None


@dataclass(slots=True)
class Trace:
    trace_id: str
    runs: list[Run]  # Empty if no span is a step.
    complete: bool = True  # No span is open or known to be missing.
    warnings: list[str] = field(default_factory=list)
