"""Find a few words in much text, without making a Python object of every word."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Set
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from otel_attribution.schemas.pacing import pause

# Small enough to stay in the processor's cache, and to take well under a millisecond.
_CHUNK_BYTES = 48_000
# Below this, or where this share of the words may be wanted, it is quicker to split the text.
_MIN_BYTES = 2_000
_MAX_SHARE = 0.25
_SLOTS_PER_WORD = 64
# One for each thing that goes into a mark. Any large, unrelated, odd numbers would do.
_MIXERS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x165667B1], np.uint32)


class Sieve:
    """Compares cheap marks in numpy, and then the few words whose marks match. It is exact."""

    def __init__(self, words: Set[str]) -> None:
        self._words = frozenset(words)
        self._bits = min((len(words) * _SLOTS_PER_WORD).bit_length(), 24)

    def sift(self, texts: Iterable[bytes]) -> Iterator[frozenset[str]]:
        """For each spaced text, the words of ours that it holds."""
        chunk: list[bytes] = []
        size = 0
        for text in texts:
            chunk.append(text)
            size += len(text)
            if size >= _CHUNK_BYTES:
                yield from self._sift(chunk)
                chunk, size = [], 0
        yield from self._sift(chunk)

    def _sift(self, texts: list[bytes]) -> Iterator[frozenset[str]]:
        pause()
        joined = b" ".join([b"", *texts, b""])
        if len(joined) >= _MIN_BYTES and self._words:
            starts, ends, marks = self._mark(joined)
            (hits,) = self._is_wanted.take(marks).nonzero()
            if len(hits) < _MAX_SHARE * len(marks):
                yield from self._confirm(texts, joined, starts[hits].tolist(), ends[hits].tolist())
                return
        for text in texts:
            pause()
            yield self._words.intersection(text.decode().split())

    def _confirm(
        self, texts: list[bytes], joined: bytes, starts: list[int], ends: list[int]
    ) -> Iterator[frozenset[str]]:
        words = [joined[start:end].decode() for start, end in zip(starts, ends, strict=True)]
        first = end = 0
        for text in texts:
            end += len(text) + 1
            last = bisect_left(starts, end, first)
            yield self._words.intersection(words[first:last])
            first = last

    @cached_property
    def _is_wanted(self) -> NDArray[np.bool_]:
        table = np.zeros(1 << self._bits, np.bool_)
        table[self._mark(" ".join(["", *self._words, ""]).encode())[2]] = True
        return table

    def _mark(self, text: bytes) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.uint32]]:
        """Each word's start, end and mark, in a text that opens and closes with a blank.

        A mark mixes a word's length and its first and last two bytes.
        """
        letters = np.frombuffer(text, np.uint8)
        blank = letters == ord(" ")
        (turns,) = (blank[1:] != blank[:-1]).nonzero()
        before, last = turns.reshape(-1, 2).T.copy()
        marks = (last - before).astype(np.uint32) * _MIXERS[0]
        marks += letters[1:].take(before) * _MIXERS[1:2]
        marks += letters[2:].take(before) * _MIXERS[2:3]
        marks += letters.take(last - 1) * _MIXERS[3:4]
        marks += letters.take(last) * _MIXERS[4:5]
        return before + 1, last + 1, marks >> (32 - self._bits)
