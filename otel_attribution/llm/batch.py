"""Requests and replies as files in the OpenAI Batch format, in place of calls."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution.ingest.files.json_stream import read_records
from otel_attribution.llm.cache import ReplyStore
from otel_attribution.llm.chat import (
    Completion,
    Messages,
    Usage,
    estimate_prompt_tokens,
    estimate_tokens,
    fingerprint,
)
from otel_attribution.llm.errors import OVERFLOW, ContextOverflow, Unanswered

# OpenAI's limits on one input file.
MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000


class RequestFiles:
    """Writes to `ask.jsonl` until it is full, then to `ask.2.jsonl`, and so on."""

    def __init__(
        self,
        path: Path,
        open_file: Callable[[Path], TextIO],
        max_requests: int = MAX_REQUESTS,
        max_bytes: int = MAX_BYTES,
    ) -> None:
        self.paths = [path]
        self._open_file = open_file
        self._stream = open_file(path)
        self._max_requests, self._max_bytes = max_requests, max_bytes
        self._requests = self._bytes = 0
        # A pipe has no name to number.
        self._can_split = str(path) != "-" and (path.is_file() or not path.exists())

    def write(self, request: dict[str, Any]) -> None:
        line = json.dumps(request)  # ASCII, so a character is a byte.
        size = len(line) + len(os.linesep)
        is_full = self._requests >= self._max_requests or self._bytes + size > self._max_bytes
        if is_full and self._requests and self._can_split:
            first = self.paths[0]
            self.paths.append(first.with_stem(f"{first.stem}.{len(self.paths) + 1}"))
            self._stream = self._open_file(self.paths[-1])
            self._requests = self._bytes = 0
        self._stream.write(line + "\n")
        self._requests += 1
        self._bytes += size


class BatchFiles:
    """Answers from the replies of earlier rounds, and writes the requests that have none."""

    def __init__(
        self, model: str, replies: Sequence[Path], requests: RequestFiles | None, warn: Warn
    ) -> None:
        self._model = model.removeprefix("openai/")  # The prefix is litellm's, not OpenAI's.
        self.requests = requests
        self._overflowed: set[str] = set()
        self.failed: set[str] = set()  # Came back as errors.
        self.unanswered: set[str] = set()
        saved: dict[str, Completion] = {}
        for entry in (entry for path in replies for entry in _entries(path, warn)):
            if reply := _completion(entry):
                # The first that succeeded stands, so that later rounds build on the same one.
                saved.setdefault(entry["custom_id"], reply)
            elif OVERFLOW.search(str([entry.get("error"), _dig(entry, "response", "body")])):
                self._overflowed.add(entry["custom_id"])
            else:
                self.failed.add(entry["custom_id"])
        self.replies = ReplyStore(saved=saved)

    def answer(self, trace_id: str, messages: Messages) -> Completion:
        # Made of the prompt, so that a reply can only ever be taken for its own question.
        custom_id = f"{trace_id}-{fingerprint(messages)}"
        if reply := self.replies.get(custom_id):
            input_tokens = reply.usage.input_tokens or estimate_prompt_tokens(messages)
            output_tokens = reply.usage.output_tokens or estimate_tokens(reply.text)
            return Completion(reply.text, Usage(input_tokens, output_tokens), reply.is_cut)
        if custom_id in self._overflowed:
            raise ContextOverflow(f"the prompt is too long for {self._model}; lower its budget")
        if self.requests and custom_id not in self.unanswered:
            request = {
                "custom_id": custom_id,
                "method": "POST",
                "url": "/v1/chat/completions",
                "body": {"model": self._model, "messages": messages},
            }
            self.requests.write(request)
        self.unanswered.add(custom_id)
        raise Unanswered("a request has no reply yet")


def _completion(entry: dict[str, Any]) -> Completion | None:
    body, status = _dig(entry, "response", "body"), _dig(entry, "response", "status_code")
    message = _dig(body, "choices", 0, "message")
    if not isinstance(message, dict) or status not in (200, "200", None):
        return None
    counts = (_dig(body, "usage", key) for key in ("prompt_tokens", "completion_tokens"))
    usage = Usage(*(count if isinstance(count, int) else 0 for count in counts))
    is_cut = _dig(body, "choices", 0, "finish_reason") == "length"
    return Completion(_text(message.get("content")), usage, is_cut)


def _entries(path: Path, warn: Warn) -> Iterator[dict[str, Any]]:
    good, bad = 0, []
    for record in read_records(path, lambda _: None):
        line, entry = record.line, record.value
        is_reply = isinstance(entry, dict) and not entry.keys().isdisjoint(("response", "error"))
        if is_reply and isinstance(entry.get("custom_id"), str):
            good += 1
            yield entry
        else:
            bad.append(line)
    if bad and not good:
        raise AttributionError(
            f"{path} line {bad[0]}: is not a reply; give the batch's output file, "
            'whose lines have "custom_id" and "response"'
        )
    if bad:
        warn(f"{path} line {bad[0]}: is not a reply; lines skipped in this file: {len(bad)}")


def _dig(value: Any, *keys: str | int) -> Any:
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(_text(_dig(part, "text")) for part in content)
    return content if isinstance(content, str) else ""
