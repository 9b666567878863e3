"""The one small network behind every classifier here.

A word's vector is the sum of hashed vectors for the word, its beginnings and its endings. Filters
read three words at a time, and each label is a logistic regression on the filters' maxima, so the
words around a phrase do not dilute it.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain, pairwise
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

WEIGHTS_FILE = Path(__file__).parent / "data" / "network.npz"
BUCKETS = 1 << 16
WINDOW = 3
MAX_CHARACTERS = 240
MAX_WORDS = 48

_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff!-&(-/:-@\[-`{-~、。«»“”¿¡।،]+|[:?,(=]")


def split_words(text: str) -> list[str]:
    """With marks for the start and the end. Numbers are all alike, but for the 0 of "0 errors"."""
    text = unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).lower().replace("\u2019", "'")
    text = _NUMBER.sub(lambda number: "0" if number[0] == "0" else "9", text)
    return ["^", "^", *_WORD.findall(text)[:MAX_WORDS], "$"]


def word_buckets(word: str) -> list[int]:
    parts = (word, word[:4], word[:6], word[-2:], word[-4:])
    return [crc32(f"{i}{part}".encode(errors="replace")) % BUCKETS for i, part in enumerate(parts)]


class Network:
    def __init__(self, arrays: dict[str, NDArray[np.generic]]) -> None:
        self._embeddings = arrays["embeddings"]  # int8; the filters include its scale.
        self._filters = np.concatenate(arrays["filters"].astype(np.float32))
        self._filter_biases = arrays["filter_biases"].astype(np.float32)
        self._heads = {}
        for task, labels in _labels_by_task(arrays["labels"].tolist()).items():
            columns = list(labels.values())
            weights = arrays["weights"][columns].astype(np.float32)
            self._heads[task] = list(labels), weights, arrays["biases"][columns].astype(np.float32)
        self._embed = lru_cache(8192)(self._embed_word)

    def predict(self, task: str, text: str) -> dict[str, float]:
        """A probability for each of a task's labels. A text may have several labels, or none."""
        return self.predict_each(task, [text])[0]

    def predict_each(self, task: str, texts: Sequence[str]) -> list[dict[str, float]]:
        """The texts go through the filters together."""
        if not texts:
            return []
        windows: list[bytes] = []
        starts = []
        for text in texts:
            starts.append(len(windows) // WINDOW)
            vectors = list(map(self._embed, split_words(text)))
            windows += chain.from_iterable(zip(vectors, vectors[1:], vectors[2:], strict=False))
        rows = np.frombuffer(b"".join(windows), np.float32).reshape(-1, len(self._filters))
        responses = rows.dot(self._filters)
        pooled = np.array([responses[a:b].max(axis=0) for a, b in pairwise([*starts, len(rows)])])
        labels, weights, biases = self._heads[task]
        logits = np.maximum(pooled + self._filter_biases, 0).dot(weights.T) + biases
        probabilities = 0.5 + 0.5 * np.tanh(logits / 2)
        return [dict(zip(labels, row, strict=True)) for row in probabilities.tolist()]

    def _embed_word(self, word: str) -> bytes:
        rows = self._embeddings.take(word_buckets(word), 0)
        vector: NDArray[np.float32] = rows.sum(axis=0, dtype=np.float32)
        return vector.tobytes()


def _labels_by_task(names: list[str]) -> dict[str, dict[str, int]]:
    tasks: dict[str, dict[str, int]] = {}
    for column, name in enumerate(names):
        task, label = name.split(".")
        tasks.setdefault(task, {})[label] = column
    return tasks


@cache
def bundled_network() -> Network:
    with np.load(WEIGHTS_FILE) as stored:
        return Network(dict(stored))


def predict(task: str, text: str) -> dict[str, float]:
    return bundled_network().predict(task, text)
