"""Messages to a model and its completions.

Nothing here redacts. Pass trace text through `redaction.redact`, and then through `delimit`.
"""

import hashlib
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Messages = Sequence[Mapping[str, str]]  # Each has a "role" and a "content", as in OpenAI's API.


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.dollars + other.dollars,
        )


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    usage: Usage = Usage()
    is_cut: bool = False  # The reply reached its limit on tokens.


# Raises `ModelError`. Threads may share a model.
ChatModel = Callable[[Messages], Completion]


def estimate_tokens(text: str) -> int:
    """Without a tokenizer. Counting bytes keeps it from running low on other scripts."""
    return math.ceil(len(text.encode(errors="replace")) / 3.5)


def estimate_prompt_tokens(messages: Messages) -> int:
    return sum(estimate_tokens(message["content"]) + 4 for message in messages)


def delimit(tag: str, text: str) -> str:
    """Untrusted text as `<tag>…</tag>`. It can open or close no tag, its own or any other."""
    safe = re.sub(r"<(?=[\s\u200b-\u200f\ufeff]{0,20}/|[A-Za-z_|!?])", "&lt;", text)
    return f"<{tag}>\n{safe.encode(errors='replace').decode()}\n</{tag}>"


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
