"""A trace as a flat list of turns, which can be patched, replayed and shown to a model."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from otel_attribution._internal.redaction import Secrets, redact_together
from otel_attribution.error_graph.events import ErrorEvent
from otel_attribution.ingest.text import clip
from otel_attribution.llm.chat import delimit
from otel_attribution.schemas.steps import Step, StepKind, Trace
from otel_attribution.scoring.redacted_run import run_secrets

# About 7,000 tokens for a block of turns; a prompt holds at most three.
_BLOCK_CHARACTERS = 24_000
_MIN_TEXT_CHARACTERS = 80
_CALL_KINDS = (StepKind.TOOL, StepKind.RETRIEVAL)


@dataclass(frozen=True, slots=True)
class Turn:
    kind: str
    agent: str
    operator: str
    input: str = ""
    output: str = ""

    @property
    def is_call(self) -> bool:
        return self.kind in _CALL_KINDS


class Transcript:
    """`turns` are in start order. They hold the trace's own text: redact them before sending."""

    def __init__(self, trace: Trace) -> None:
        rows = []
        for run in trace.runs:
            parents = {step.parent for step in run.steps}
            # A container's output repeats its children's, and would give the future away.
            rows += [
                (s, i in parents and s.kind is not StepKind.LLM) for i, s in enumerate(run.steps)
            ]
        rows.sort(key=lambda row: row[0].start_ns)
        self.task = next(filter(None, (run.conversation_task for run in trace.runs)), "")
        self.secrets = dict(item for run in trace.runs for item in run_secrets(run).items())
        self.steps = [step for step, _ in rows]
        self.containers = {index for index, (_, holds) in enumerate(rows) if holds}
        self.turns = [_turn(step, holds) for step, holds in rows]

    def place(self, event: ErrorEvent) -> int:
        """The event's turn. A span that is no step stands for the first step that follows it."""
        for index, step in enumerate(self.steps):
            if step.span_id == event.span_id:
                return index
        after = bisect_left(self.steps, event.onset or 0, key=lambda step: step.start_ns)
        return min(after, len(self.steps) - 1)


def redacted(
    task: str, turns: Sequence[Turn], known: Secrets, original: Sequence[Turn] = ()
) -> tuple[str, list[Turn]]:
    """Values that are also in the `original` turns get the placeholders that they have there."""

    def fields(turns: Sequence[Turn]) -> list[str]:
        return [task, *(text for t in turns for text in (t.agent, t.operator, t.input, t.output))]

    task, *texts = redact_together(fields(turns), fields(original) if original else (), known)
    clean = [Turn(turn.kind, *texts[4 * i : 4 * i + 4]) for i, turn in enumerate(turns)]
    return task, clean


def show(tag: str, turns: Sequence[Turn], first: int = 0) -> str:
    """Redacted turns as one block, numbered from `first` + 1. Long texts lose their middles."""
    limit = _text_limit([len(text) for turn in turns for text in (turn.input, turn.output)])
    lines = []
    for number, turn in enumerate(turns, first + 1):
        turn = replace(turn, input=clip(turn.input, limit), output=clip(turn.output, limit))
        lines.append(f"[step {number}] {turn.kind} {turn.operator}, by {turn.agent or 'the app'}")
        for side, text in (("input", turn.input), ("output", turn.output)):
            # Indented, so that no text can pass for the heading of a step.
            lines += [f"  {side}: " + "\n    ".join(text.splitlines())] if text else []
    return delimit(tag, "\n".join(lines) or "(none)")


def _turn(step: Step, is_container: bool) -> Turn:
    calls = [f"calls {call.name}({call.arguments})" for call in step.tool_calls]
    error = step.error_message if step.failed and step.error_message != step.output else None
    said = [] if is_container else [step.output, *calls, error and f"failed: {error}"]
    return Turn(
        step.kind.value, step.agent, step.operator, step.input or "", "\n".join(filter(None, said))
    )


def _text_limit(lengths: list[int]) -> int:
    """The most that each text may keep, where short texts leave their share to long ones."""
    room = _BLOCK_CHARACTERS
    for done, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - done)):
            return max(share, _MIN_TEXT_CHARACTERS)
        room -= length
    return _BLOCK_CHARACTERS
