"""The dialect-neutral tree of steps. `None` always means that the spans did not say."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from otel_attribution.schemas.rules import NO_RULES, Rules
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
    CANCELLED = "cancelled"  # Stopped from outside, and not by a timeout.
    BLOCKED = "blocked"  # A guardrail turned the request away, as it is meant to.


_FAILURES = (ErrorKind.RAISED, ErrorKind.PROPAGATED, ErrorKind.RETURNED)


@dataclass(slots=True, frozen=True)
class ToolCall:
    name: str
    arguments: str


@dataclass(slots=True, frozen=True)
class ToolDefinition:
    """A tool as it was described to the model. Many steps share one, so never change its schema."""

    name: str
    description: str | None = None
    parameters: Mapping[str, Any] | None = field(default=None, hash=False)  # A JSON schema.


class PastMessage(NamedTuple):
    """A message of an earlier turn. With the role "tool", it is one call and its result."""

    role: Literal["user", "assistant", "tool"]
    text: str | None  # None for a call whose result is not recorded.
    tool: str | None = None
    arguments: str | None = None
    failed: bool = False


@dataclass(slots=True, frozen=True)
class History:
    """The earlier turns of a conversation, as a run's first model call records them."""

    messages: tuple[PastMessage, ...] = ()  # Oldest first. Long and old ones are clipped.
    omitted_words: str = ""  # The distinct words of the clipped messages, with spaces between.
    # False if a message or a word is known to be lost. Nothing then follows from an absence.
    complete: bool = True

    @property
    def calls(self) -> list[PastMessage]:
        """Empty also where an app keeps only the text of earlier turns."""
        return [message for message in self.messages if message.role == "tool"]

    def texts(self) -> Iterator[str]:
        """All the text that the model was given."""
        for message in self.messages:
            yield from filter(None, (message.arguments, message.text))
        if self.omitted_words:
            yield self.omitted_words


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
    resolved: bool = False  # Moreover, a later attempt succeeded. Reports call this "recovered".
    # Of the tools offered to a model call, or of a tool call's own tool.
    tool_definitions: tuple[ToolDefinition, ...] = ()

    def definition(self, tool: str) -> ToolDefinition | None:
        return next((each for each in self.tool_definitions if each.name == tool), None)

    @property
    def failed(self) -> bool:
        return self.error in _FAILURES


@dataclass(slots=True)
class Outcome:
    """What the app or an evaluator reported about a run."""

    success: bool | None
    score: float | None = None
    label: str | None = None
    rubric: dict[str, float] = field(default_factory=dict)
    is_feedback: bool = False  # It came after the run, on a span of its own.
    root_cause_span_id: str | None = None  # The step that feedback names as at fault.


@dataclass(slots=True, frozen=True)
class Feedback:
    """An outcome that came after its run."""

    span_id: str  # The span that carries it.
    parent_id: str | None  # Where that is in a run or above one, it says which run is meant.
    time_ns: int
    outcome: Outcome


@dataclass(slots=True)
class Run:
    """An outermost agent's subtree, else a local root's. `steps[0]` is its top span.

    Steps are in start order, except that a parent always precedes its children.
    """

    steps: list[Step]
    local_root_id: str  # The highest span above the run in this process; often the top span.
    task: str | None = None  # In a conversation, what the user said in this turn.
    outcome: Outcome | None = None
    crashed: bool = False  # An error reached the top span or the local root, or ended the run.
    cancelled: bool = False  # It was stopped from outside. If by a timeout, it also crashed.
    events: list[tuple[str, Event]] = field(default_factory=list)  # (step's span id, our event)
    service: str | None = None
    service_version: str | None = None
    synthetic: bool = False  # Generated, not recorded.
    redacted: bool = False  # Read from a recording, whose text was redacted.
    conversation_id: str | None = None
    history: History | None = None  # Empty in a first turn.
    rules: Rules = NO_RULES  # Those under which it is analysed.
    has_gaps: bool = False  # Some of its steps were lost or forgotten under load.

    @property
    def conversation_task(self) -> str | None:
        """What the user has said so far, a line a turn. Over the limit, the middle is left out."""
        earlier = self.history.messages if self.history else ()
        said = [message.text for message in earlier if message.role == "user" and message.text]
        if not said:
            return self.task
        first, *later = [*said, self.task] if self.task else said
        kept: list[str] = []
        room = TEXT_LIMIT - len(first)
        for text in reversed(later):
            room -= len(text) + 1
            if kept and room < 0:
                kept.append("[…]")
                break
            kept.append(text)
        return "\n".join([first, *reversed(kept)])

    @property
    def ended(self) -> bool:
        return self.steps[0].end_ns is not None

    @property
    def success(self) -> bool | None:
        """The outcome, if known. An error that reaches the root counts as one, until feedback."""
        if self.crashed and not (self.outcome and self.outcome.is_feedback):
            return False
        return self.outcome.success if self.outcome else None


@dataclass(slots=True)
class Trace:
    trace_id: str
    runs: list[Run]  # Empty if no span is a step.
    complete: bool = True  # No span is open or known to be missing.
    warnings: list[str] = field(default_factory=list)
    feedback: list[Feedback] = field(default_factory=list)  # Oldest first. Its runs have it too.
    unread: list[str] = field(default_factory=list)  # The warnings of calls that no dialect reads.

    def under(self, rules: Rules) -> "Trace":
        """With these rules on each run. The steps are shared."""
        if rules is NO_RULES:
            return self
        return replace(self, runs=[replace(run, rules=rules) for run in self.runs])
