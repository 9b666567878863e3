"""Names and content as unit vectors."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from otel_attribution.schemas.errors import needs_extra

Floats = NDArray[np.float32]
NameEncoder = Callable[[str], Floats]
EncoderName = Literal["table", "minilm"]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TABLE_FILE = Path(__file__).parent / "data" / "token_table.npz"
TABLE_WIDTH = 128

# Content is embedded from this many words at its head and as many at its tail.
EDGE_WORDS = 32
_NAME_LIMIT = 200
_CACHED_NAMES = 4096
_NAME_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")


class TokenTable:
    """A static table distilled from MiniLM. Its leading columns say the most."""

    def __init__(self) -> None:
        with np.load(TABLE_FILE) as stored:
            tokens = stored["tokens"].tobytes().decode().split("\n")
            self._vectors: Floats = stored["vectors"] * stored["scales"][:, None]
        self._rows = {token: row for row, token in enumerate(tokens)}
        self._tokenizer = Tokenizer(models.WordPiece(self._rows, unk_token="[UNK]"))
        self._tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
        self._tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        self.embed_name: NameEncoder = lru_cache(_CACHED_NAMES)(self._embed_name)

    def embed_words(self, words: Sequence[str]) -> Floats:
        """Embed content. Rare words and ids are left out: splitting them costs ten times more."""
        if len(words) > 2 * EDGE_WORDS:
            words = [*words[:EDGE_WORDS], *words[-EDGE_WORDS:]]
        return self._pool(list(filter(None, map(self._rows.get, words))))

    def _embed_name(self, name: str) -> Floats:
        return self._pool(self._tokenizer.encode(spell_out(name)).ids)

    def _pool(self, rows: list[int]) -> Floats:
        total: Floats = self._vectors.take(rows, axis=0).sum(axis=0)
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
