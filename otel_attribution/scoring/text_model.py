"""The text model: a linear model on a run's hashed words and word pairs, fitted to its outcomes.

Each field is normalised alone, so that a long result does not outweigh a short answer. Every digit
counts as 0, and many words share each weight, so no text can be read back from a bundle.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from otel_attribution._internal.gil import pause
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.text.encoders import Floats
from otel_attribution.scoring.vae_inputs import Indices

# Each field, and what a reason calls it. A bundle's weights depend on their order.
FIELDS = {
    "answer": "the wording of the answer",
    "replies": "the wording of this reply",
    "last_result": "the result of {operator}",
    "results": "the result of {operator}",
    "last_arguments": "the input to {operator}",
    "arguments": "the input to {operator}",
    "task": "the request",
    "user": "what the user said before this model call",
    "tools": "the call to {operator}",
}
TEXT_SCORE = "text_score"  # Its name among the detector's features.
FIELD_WIDTH = 1 << 14
WIDTH = len(FIELDS) * FIELD_WIDTH

_T = TypeVar("_T")
_FIELD_NUMBERS = {name: number for number, name in enumerate(FIELDS)}
# What a run ends on says most of its outcome.
_EMPHASIS = {"answer": 1.5, "last_arguments": 1.5, "replies": 1.0}
_SQUARED_LENGTHS = np.array([_EMPHASIS.get(name, 0.5) for name in FIELDS])
_FIELD_CHARACTERS = 400
_FIELD_STEPS = 12
_NO_TASK = "?"  # So that every run has a term.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SPACE, _MARK, _LETTER = range(3)
# From here up, scripts have no spaces between words, so each character counts as one.
_FIRST_IDEOGRAPH = 0x2E80
_CLASSES = np.full(_FIRST_IDEOGRAPH + 1, _LETTER, np.uint8)
_CLASSES[[code for code in range(128) if not chr(code).isalnum()]] = _MARK
_CLASSES[[ord(" "), ord("_"), _FIRST_IDEOGRAPH]] = _SPACE, _LETTER, _MARK


class Terms(NamedTuple):
    """The distinct hashed terms of a run, in rising order."""

    columns: NDArray[np.int32]
    steps: NDArray[np.int32]  # The first step that holds each.

    @property
    def fields(self) -> NDArray[np.int32]:
        return self.columns // FIELD_WIDTH


@dataclass(frozen=True, slots=True)
class TextModel:
    rarities: Floats  # Each column's inverse document frequency.
    weights: Floats
    centers: Floats  # Each field's mean score among healthy runs.

    def score(self, terms: Terms) -> float:
        return float(self._products(terms).sum() - self.centers.sum())

    def explain(self, terms: Terms) -> tuple[str, int]:
        """The field that raised the score most, and the step that did so in it."""
        products, fields = self._products(terms), terms.fields
        rises = np.bincount(fields, products, len(FIELDS)) - self.centers
        number = int(max(np.unique(fields), key=rises.item))
        steps, places = np.unique(terms.steps[fields == number], return_inverse=True)
        step = steps[np.bincount(places, products[fields == number]).argmax()]
        return list(FIELDS)[number], int(step)

    def _products(self, terms: Terms) -> Floats:
        return term_values(terms, self.rarities) * self.weights[terms.columns]


def term_values(terms: Terms, rarities: Floats) -> Floats:
    """Each field has a fixed length."""
    values, fields = rarities[terms.columns], terms.fields
    squares = np.bincount(fields, values * values, len(FIELDS)) / _SQUARED_LENGTHS
    return np.asarray(values / np.sqrt(squares)[fields], np.float32)


def hash_terms(parsed: ParsedRun) -> Terms:
    """All texts go through numpy at once: a loop over their words costs several times more."""
    pause()
    names, steps, texts = zip(*_texts(parsed), strict=True)
    codes = np.frombuffer(" ".join(texts).encode("utf-32-le", "replace"), np.uint32).copy()
    codes[codes - ord("0") < 10] = ord("0")  # Lower codes wrap around.
    classes = _CLASSES[np.minimum(codes, _FIRST_IDEOGRAPH)]
    letters = classes == _LETTER
    continues = letters.copy()
    continues[0] = False
    continues[1:] &= letters[:-1]
    is_read = classes != _SPACE
    starts = np.flatnonzero(is_read & ~continues)
    # A word's hash is the sum over its pairs of characters.
    pairs = codes.astype(np.uint64)
    pairs[1:] += (pairs[:-1] << np.uint64(21)) * continues[1:]
    words = np.add.reduceat(_mix(pairs) * is_read, starts)
    owners: Indices = np.cumsum([len(text) + 1 for text in texts]).searchsorted(starts, "right")
    fields = np.array([_FIELD_NUMBERS[name] for name in names])[owners]
    is_pair = fields[1:] == fields[:-1]
    hashes = _mix(np.concatenate([words, (words[:-1] * _MIXER + words[1:])[is_pair]]))
    owners = np.concatenate([owners, owners[1:][is_pair]])
    columns = (hashes % np.uint64(FIELD_WIDTH)).astype(np.int32)
    columns += np.concatenate([fields, fields[1:][is_pair]]) * FIELD_WIDTH
    distinct, first = np.unique(columns, return_index=True)
    return Terms(distinct, np.array(steps, np.int32)[owners[first]])


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = values * _MIXER
    values = (values ^ (values >> np.uint64(32))) * _MIXER
    return values ^ (values >> np.uint64(32))


def _texts(parsed: ParsedRun) -> Iterator[tuple[str, int, str]]:
    """A field, a step and its text there."""
    steps, calls, chats = parsed.steps, parsed.calls, parsed.chats
    answer = [] if parsed.answer is None else [parsed.answer]
    for name, indices, attribute in (
        ("answer", answer, "output"),
        ("replies", [index for index in chats if index != parsed.answer], "output"),
        ("last_result", calls[-1:], "output"),
        ("results", calls[:-1], "output"),
        ("last_arguments", calls[-1:], "input"),
        ("arguments", calls[:-1], "input"),
        ("user", chats[1:], "input"),
    ):
        found = _edges([(i, text) for i in indices if (text := getattr(steps[i], attribute))])
        for index, text in found:
            yield name, index, _shortened(text, _FIELD_CHARACTERS // len(found))
    yield "task", 0, _shortened((parsed.run.task or "").strip() or _NO_TASK, _FIELD_CHARACTERS)
    for index in _edges(calls, 4 * _FIELD_STEPS):
        yield "tools", index, _word(steps[index].operator, steps[index].failed)


def _edges(items: Sequence[_T], count: int = _FIELD_STEPS) -> Sequence[_T]:
    return items if len(items) <= count else [*items[: count // 2], *items[-count // 2 :]]


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} {text[-limit // 2 :]}"


@lru_cache(4096)
def _word(tool: str, failed: bool) -> str:
    """One word, without digits, that stands for a call."""
    code = crc32(ascii((tool, failed)).encode())
    return chr(0x400 + (code & 255)) + chr(0x100 + (code >> 8 & 255)) + chr(0x200 + (code >> 25))
