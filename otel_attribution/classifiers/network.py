"""The small network behind every classifier here.

A word's vector is the sum of hashed vectors for the word, its beginnings and its endings. Filters
read three words at a time, and each label is a logistic regression on the filters' maxima, so the
words around a phrase do not dilute it.

Two were fitted, from different seeds. Each is now and then sure of a wrong label, but seldom on the
same text, so their probabilities are averaged.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import accumulate, chain, pairwise
from pathlib import Path
from struct import Struct
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

WEIGHTS_FILES = [Path(__file__).parent / "data" / f"network_{seed}.npz" for seed in range(2)]
BUCKETS = 1 << 16
WINDOW = 3
MAX_CHARACTERS = 240
MAX_WORDS = 48

_PARTS = 5
_PACK = Struct(f"{_PARTS}H").pack
_SEEDS = [crc32(str(part).encode()) for part in range(_PARTS)]
# Below this for every label, as in most texts, the second network is not asked.
_NEGLIGIBLE = 0.02
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff!-&(-/:-@\[-`{-~、。«»“”¿¡।،]+|[:?,(=]")


def split_words(text: str) -> list[str]:
    """With marks for the start and the end. Numbers are all alike, but for the 0 of "0 errors"."""
    text = unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).lower().replace("\u2019", "'")
    text = _NUMBER.sub(lambda number: "0" if number[0] == "0" else "9", text)
    return ["^", "^", *_WORD.findall(text)[:MAX_WORDS], "$"]


@lru_cache(16384)
def word_buckets(word: str) -> bytes:
    """As 16-bit numbers."""
    whole, short, long, ending, long_ending = _SEEDS
    return _PACK(
        crc32(word.encode(errors="replace"), whole) % BUCKETS,
        crc32(word[:4].encode(errors="replace"), short) % BUCKETS,
        crc32(word[:6].encode(errors="replace"), long) % BUCKETS,
        crc32(word[-2:].encode(errors="replace"), ending) % BUCKETS,
        crc32(word[-4:].encode(errors="replace"), long_ending) % BUCKETS,
    )


def bucket_rows(words: Iterable[str]) -> NDArray[np.uint16]:
    """Words by their parts."""
    return np.frombuffer(b"".join(map(word_buckets, words)), np.uint16).reshape(-1, _PARTS)


class Network:
    def __init__(self, arrays: dict[str, NDArray[np.generic]]) -> None:
        self._embeddings = arrays["embeddings"]  # int8; the filters include its scale.
        self._filters = np.concatenate(arrays["filters"].astype(np.float32))
        self._filter_biases = arrays["filter_biases"].astype(np.float32)
        self.labels, self._heads = {}, {}
        for task, labels in _labels_by_task(arrays["labels"].tolist()).items():
            columns, self.labels[task] = list(labels.values()), list(labels)
            weights = arrays["weights"][columns].T.astype(np.float32)
            self._heads[task] = weights, arrays["biases"][columns].astype(np.float32)

    def probabilities(self, task: str, texts: Sequence[list[str]]) -> NDArray[np.float32]:
        """Texts by labels. The texts, as words, go through the filters together."""
        parts = self._embeddings.take(bucket_rows(chain.from_iterable(texts)).T, 0)
        vectors = parts.sum(axis=0, dtype=np.int16).astype(np.float32)
        windows = np.concatenate([vectors[:-2], vectors[1:-1], vectors[2:]], axis=1)
        responses = windows.dot(self._filters)
        pooled = np.empty((len(texts), len(self._filter_biases)), np.float32)
        for row, (start, end) in enumerate(pairwise(accumulate(map(len, texts), initial=0))):
            np.maximum.reduce(responses[start : end - WINDOW + 1], out=pooled[row])
        weights, biases = self._heads[task]
        logits = np.maximum(pooled + self._filter_biases, 0).dot(weights) + biases
        return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def _labels_by_task(names: list[str]) -> dict[str, dict[str, int]]:
    tasks: dict[str, dict[str, int]] = {}
    for column, name in enumerate(names):
        task, label = name.split(".")
        tasks.setdefault(task, {})[label] = column
    return tasks


@cache
def bundled_networks() -> list[Network]:
    return list(map(_load, WEIGHTS_FILES))


def _load(file: Path) -> Network:
    with np.load(file) as stored:
        return Network(dict(stored))


def predict(task: str, text: str) -> dict[str, float]:
    """A probability for each of a task's labels. A text may have several labels, or none."""
    return predict_each(task, [text])[0]


def predict_each(task: str, texts: Sequence[str]) -> list[dict[str, float]]:
    if not texts:
        return []
    first, second = bundled_networks()
    words = list(map(split_words, texts))
    rows = first.probabilities(task, words).tolist()
    if places := [place for place, row in enumerate(rows) if max(row) > _NEGLIGIBLE]:
        others = second.probabilities(task, [words[place] for place in places]).tolist()
        for place, other in zip(places, others, strict=True):
            rows[place] = [(one + two) / 2 for one, two in zip(rows[place], other, strict=True)]
    return [dict(zip(first.labels[task], row, strict=True)) for row in rows]
