"""Find a few words in much text, without making a Python object of every word."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Set

import numpy as np
from numpy.typing import NDArray

from otel_attribution._internal.caching import cached_property
from otel_attribution._internal.gil import pause

# Small enough to stay in the processor's cache, and to take well under a millisecond.
_CHUNK_BYTES = 48_000
# Below this, or where this share of the words may be wanted, it is quicker to split the text.
_MIN_BYTES = 2_000
_MAX_SHARE = 0.25
_SLOTS_PER_WORD = 128
_BLANK = ord(" ")
_PADDING = b" " * 4
_EACH_BYTE = 0x01010101
_MIXER = 0x9E3779B1  # Any large odd number would do.


class WordSearch:
    """Compares cheap hashes in numpy, and then the few words whose hashes match. It is exact."""

    def __init__(self, words: Set[str]) -> None:
        self._words = frozenset(words)
        self._bits = min((len(words) * _SLOTS_PER_WORD).bit_length(), 24)

    def find(self, texts: Iterable[bytes]) -> Iterator[frozenset[str]]:
        """For each spaced text, the words of ours that it holds."""
        chunk: list[bytes] = []
        size = 0
        for text in texts:
            chunk.append(text)
            size += len(text)
            if size >= _CHUNK_BYTES:
                yield from self._find(chunk)
                chunk, size = [], 0
        yield from self._find(chunk)

    def _find(self, texts: list[bytes]) -> Iterator[frozenset[str]]:
        pause()
        joined = b" ".join([b"", *texts, _PADDING])
        if len(joined) >= _MIN_BYTES and self._words:
            blanks, hashes = self._hash_words(joined)
            hits = blanks.compress(self._is_wanted.take(hashes))
            if len(hits) < _MAX_SHARE * len(hashes):
                yield from self._confirm(texts, joined, (hits + 1).tolist())
                return
        for text in texts:
            pause()
            yield self._words.intersection(text.decode().split())

    def _confirm(
        self, texts: list[bytes], joined: bytes, starts: list[int]
    ) -> Iterator[frozenset[str]]:
        words = [joined[start : joined.find(_BLANK, start)].decode() for start in starts]
        first = end = 0
        for text in texts:
            end += len(text) + 1
            last = bisect_left(starts, end, first)
            yield self._words.intersection(words[first:last])
            first = last

    @cached_property
    def _is_wanted(self) -> NDArray[np.bool_]:
        table = np.zeros(1 << self._bits, np.bool_)
        table[self._hash_words(" ".join(["", *self._words]).encode() + _PADDING)[1]] = True
        return table

    def _hash_words(self, text: bytes) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
        """The place of the blank before each word, and a hash of the word's first four bytes."""
        is_blank = np.frombuffer(text, np.uint8) == _BLANK
        (blanks,) = (is_blank[:-1] > is_blank[1:]).nonzero()
        hashes = np.ndarray(len(text) - 4, "<u4", text, offset=1, strides=(1,))[blanks]
        # The lowest bit of this lies in the first blank, if there is one. What follows is cleared.
        ends = (hashes - _EACH_BYTE * (_BLANK + 1)) & ~hashes & (_EACH_BYTE * 0x80)
        hashes &= ends ^ (ends - 1)
        hashes *= _MIXER
        hashes >>= 32 - self._bits
        return blanks, hashes
