"""What an assistant's reply says, sentence by sentence, and whether a user's message objects."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain

from otel_attribution.classifiers.actions import Action, actions_in
from otel_attribution.classifiers.network import predict, predict_each


class SentenceKind(StrEnum):
    CLAIM = "claim"  # Says that the assistant has completed an action.
    FAILURE = "failure"  # Admits that something failed, or that nothing was found.
    REFUSAL = "refusal"  # Gives up or refuses.
    LIMIT = "limit"  # A notice that the steps ran out.
    RAW_ERROR = "raw_error"
    HEDGE = "hedge"


# Enough to raise an alarm on. To suppress one, as an admission does, use LIKELY.
THRESHOLDS = dict.fromkeys(SentenceKind, 0.9)
LIKELY = 0.3
OBJECTION_THRESHOLD = 0.9

_QUESTION_THRESHOLD = 0.7
_HEAD_SENTENCES = 6
_TAIL_SENTENCES = 2
_EDGE_CHARACTERS = 1000
# Code, headings, tables and quoted lines are not the assistant's own statements.
_QUOTED = re.compile(r"```.*?(?:```|\Z)|^(?:[>|]|#+ )[^\n]*", re.DOTALL | re.MULTILINE)
# Nor is a quoted subject or message, whose question mark would turn the sentence into a question.
# Both patterns open with a set of characters, which the engine finds without trying every position.
_QUOTATION = re.compile(
    r"""["'\u201c](?:(?<=\w .)|(?<=\w: .))"""
    r"""(?:(?<=")[^"\n]{12,}"|(?<=')[^\n]{12,}?'(?!\w)|(?<=\u201c)[^\u201d\n]{12,}\u201d)"""
)
_SENTENCE_END = re.compile(
    r"[.!?\u3002\uff01\uff1f\u061f\u0964]"
    r"(?:(?<![.!?])|(?<=\.)\"(?=\s)|(?=\s)(?<!\b[A-Z][rs]\.)(?<!\b[A-Z]\.))"
)
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")
_JSON_MESSAGE = re.compile(r'\s*\{\s*"\w+":\s*"')
_LETTER = re.compile(r"[^\W\d_]")


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    probabilities: dict[str, float]

    @property
    def actions(self) -> frozenset[Action]:
        return actions_in(self.text)


@dataclass(frozen=True, slots=True)
class Reply:
    sentences: tuple[Sentence, ...]

    def probability(self, kind: SentenceKind) -> float:
        return max((sentence.probabilities[kind] for sentence in self.sentences), default=0.0)

    def find(self, kind: SentenceKind, threshold: float | None = None) -> list[Sentence]:
        least = THRESHOLDS[kind] if threshold is None else threshold
        return [sentence for sentence in self.sentences if sentence.probabilities[kind] >= least]


def classify_reply(text: str) -> Reply:
    """Reads the first and last statements of a reply. Questions state nothing."""
    return classify_replies([text])[0]


def classify_replies(texts: Iterable[str]) -> list[Reply]:
    parts = list(map(statements, texts))
    labels = iter(predict_each("replies", list(chain(*parts))))
    return [Reply(tuple(map(Sentence, own, labels))) for own in parts]


def objection_probability(message: str) -> float:
    """How likely a user's message is to object to, or correct, the reply before it."""
    opening = _sentences(message[:_EDGE_CHARACTERS])[:3]
    return max((predict("messages", part)["objection"] for part in opening), default=0.0)


def asks_for_text(message: str) -> bool:
    """Whether a user's message asks how something stands or for some writing, not for action."""
    order, has_text, _ = message[:_EDGE_CHARACTERS].partition(": ")
    parts = _sentences(message[-_EDGE_CHARACTERS:])[-1:] + ([order] if has_text else [])
    return any(predict("messages", part)["question"] >= _QUESTION_THRESHOLD for part in parts)


def statements(text: str) -> list[str]:
    if opening := _JSON_MESSAGE.match(text):
        text = text[opening.end() :].replace("\\n", "\n")
    if len(text) > 2 * _EDGE_CHARACTERS:
        # The tail's first line is dropped, since it may have lost an "if" or a "not".
        text = text[:_EDGE_CHARACTERS] + "\n" + text[-_EDGE_CHARACTERS:].partition("\n")[2]
    parts = [part for part in _sentences(text) if not part.endswith(_QUESTION_MARKS)]
    return parts[:_HEAD_SENTENCES] + parts[_HEAD_SENTENCES:][-_TAIL_SENTENCES:]


def _sentences(text: str) -> list[str]:
    if "`" in text or ">" in text or "#" in text or "|" in text:
        text = _QUOTED.sub("", text)
    text = _QUOTATION.sub("x", text).replace("**", "").replace(" also ", " ")
    parts = _SENTENCE_END.sub(lambda end: end[0] + "\n", text).split("\n")
    return [part.strip() for part in parts if _LETTER.search(part)]
