"""What every corpus's reader yields, and how that becomes spans and a label."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from otel_attribution._internal.errors import raise_error
from otel_attribution.ingest.files.formats import chat
from otel_attribution.ingest.files.json_stream import read_records
from otel_attribution.otlp.fields import Json
from otel_attribution.schemas.span import Span

MESSAGE_INDEX = "chat_log.message_index"
_EPOCH_NS = 1_750_000_000 * 10**9


@dataclass
class Log:
    """One run. Its labels point at messages, by their index in the dialogue."""

    app: str  # Equal for corpora that share tasks or tools.
    corpus: str
    key: str  # Unique to the run.
    task: str  # Equal for the runs of one task.
    success: bool | None
    dialogue: Json  # A chat log. It may also hold `tools`, and each message its `seconds`.
    pointers: dict[str, int | list[int]] = field(default_factory=dict)  # By the label's key.
    errors: list[tuple[int, str]] | None = None  # A message and a category.
    details: Json = field(default_factory=dict)  # Copied into the label.

    @property
    def trace_id(self) -> str:
        return hashlib.sha256(self.key.encode()).hexdigest()[:32]

    @property
    def checksum(self) -> str:
        """Of the run and its labels, whichever file they came from."""
        content = [self.task, self.success, self.dialogue, self.pointers, self.errors, self.details]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    def spans(self) -> list[Span]:
        spans = chat.read({"trace_id": self.trace_id, **self.dialogue}, raise_error)
        if tools := self.dialogue.get("tools"):
            offered = json.dumps([{"type": "function", "name": name} for name in tools])
            for span in spans:
                if span.attributes["gen_ai.operation.name"] == "chat":
                    span.attributes = {**span.attributes, "gen_ai.tool.definitions": offered}
        messages = self.dialogue.get("messages", ())
        if any("seconds" in message for message in messages):
            _set_times(spans, messages)
        return spans

    def label(self, spans: list[Span]) -> Json:
        def span_id(index: int) -> str:
            """A person's message is no step, so it goes to the step that reads it."""
            later = (span for span in spans[1:] if span.attributes[MESSAGE_INDEX] >= index)
            return next(later, spans[-1]).span_id

        label = {"trace_id": self.trace_id, "key": self.key, "task": self.task}
        label |= {"app": self.app, "success": self.success, **self.details}
        for name, index in self.pointers.items():
            label[name] = span_id(index) if isinstance(index, int) else list(map(span_id, index))
        if self.errors is not None:
            label["errors"] = [{"span_id": span_id(i), "category": c} for i, c in self.errors]
        return label


def _set_times(spans: list[Span], messages: list[Json]) -> None:
    """One step after another. A step whose time was not recorded gets no duration."""
    now = spans[0].start_ns = _EPOCH_NS
    for span in spans[1:]:
        span.start_ns = now + 1
        seconds = messages[span.attributes[MESSAGE_INDEX]].get("seconds") or 0
        now = span.end_ns = span.start_ns + round(seconds * 1e9)
    spans[0].end_ns = now


def records(path: Path) -> Iterator[Json]:
    """The objects of a file that holds one, an array of them, or one a line."""
    for record in read_records(path):
        if record.error:
            raise record.error.at(f"{path} line {record.line}")
        yield record.value


def tool_dialogue(messages: list[Json]) -> Json:
    """Without call ids, whose form tells which model ran, and so hints at the outcome."""
    plain = []
    for message in messages:
        entry = {key: message.get(key) for key in ("role", "content", "error")}
        entry["tool_calls"] = [call | {"id": ""} for call in message.get("tool_calls") or ()]
        # tau-bench's harness catches a tool's exception, and logs it as the result.
        if entry["role"] == "tool" and str(entry["content"]).startswith("Error"):
            entry["error"] = entry["error"] or entry["content"]
        # AgentDojo shows the model a tool's error in place of its content.
        entry["content"] = entry["error"] or entry["content"]
        plain.append(entry)
    return {"messages": plain}
