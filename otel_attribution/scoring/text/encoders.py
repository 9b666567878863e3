"""Names and content as unit vectors."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from otel_attribution._internal.errors import needs_extra

Floats = NDArray[np.float32]
NameEncoder = Callable[[str], Floats]
EncoderName = Literal["table", "minilm"]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TABLE_FILE = Path(__file__).parents[1] / "data" / "token_table.npz"
TABLE_WIDTH = 128

# Content is embedded from this many words at its head and as many at its tail.
EDGE_WORDS = 32
_NAME_LIMIT = 200
_LONGEST_PIECE = 20
_CACHED_NAMES = 4096
_NAME_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")


class TokenTable:
    """A static table distilled from MiniLM. Its leading columns say the most."""

    def __init__(self) -> None:
        with np.load(TABLE_FILE) as stored:
            tokens = stored["tokens"].tobytes().decode().split("\n")
            self._vectors: NDArray[np.int8] = stored["vectors"]
            self._scales: Floats = stored["scales"]
        # With a key that is no string, a dict keeps its hashes inline, and a miss reads no token.
        self._rows: dict[str | None, int] = {None: 0}
        self._rows.update((token, row) for row, token in enumerate(tokens))
        self.embed_name: NameEncoder = lru_cache(_CACHED_NAMES)(self._embed_name)

    def embed_words(self, words: list[str]) -> Floats:
        """Embed content. Rare words and ids are left out: splitting them costs ten times more."""
        if len(words) > 2 * EDGE_WORDS:
            words = words[:EDGE_WORDS] + words[-EDGE_WORDS:]
        return self._pool(list(filter(None, map(self._rows.get, words))))

    def _embed_name(self, name: str) -> Floats:
        letters = unicodedata.normalize("NFD", spell_out(name))
        words = "".join(c for c in letters if not unicodedata.combining(c)).split()
        return self._pool([row for word in words for row in self._pieces(word)])

    def _pieces(self, word: str) -> Iterator[int]:
        """WordPiece, which is too small a job to pin a tokenizer's version in someone's app."""
        start = 0
        while start < len(word):
            mark = "##" if start else ""
            ends = range(min(len(word), start + _LONGEST_PIECE), start, -1)
            end = next((e for e in ends if mark + word[start:e] in self._rows), start + 1)
            # An unknown letter takes some row, so that names in any script still differ.
            yield self._rows.get(mark + word[start:end], ord(word[start]) % len(self._scales))
            start = end

    def _pool(self, rows: list[int]) -> Floats:
        places = np.array(rows, np.intp)
        total: Floats = self._scales.take(places).dot(self._vectors.take(places, 0))
        total /= float(total.dot(total)) ** 0.5 or 1.0
        return total


def spell_out(name: str) -> str:
    """`getShipping_status` as `get shipping status`."""
    return _NAME_BREAK.sub(" ", name[:_NAME_LIMIT]).lower().strip()


@cache
def token_table() -> TokenTable:
    return TokenTable()


@cache
def name_encoder(name: EncoderName) -> NameEncoder:
    if name == "table":
        return token_table().embed_name
    with needs_extra("train"):
        from sentence_transformers import SentenceTransformer
    model = SentenceTransformer(MINILM, device="cpu")

    @lru_cache(_CACHED_NAMES)
    def embed(text: str) -> Floats:
        vector = model.encode(spell_out(text), normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vector, dtype=np.float32)

    return embed
