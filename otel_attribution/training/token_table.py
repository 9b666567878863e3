"""Distil all-MiniLM-L6-v2 into the static token table that ships in the wheel.

Run as `python -m otel_attribution.training.token_table`. The method is model2vec's: embed each
token alone, keep the leading principal components, and weigh frequent tokens down.
"""

from pathlib import Path

import numpy as np
import torch

from otel_attribution.scoring.text.encoders import MINILM, TABLE_FILE, TABLE_WIDTH, Floats

MINILM_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
# Smooth inverse frequency, with a token's frequency guessed from its place in the vocabulary.
SMOOTHING = 1e-3


def embed_tokens() -> tuple[list[str], Floats]:
    from sentence_transformers import SentenceTransformer  # It takes seconds to import.

    model = SentenceTransformer(MINILM, revision=MINILM_REVISION, device="cpu")
    tokenizer = model.tokenizer
    vocabulary = tokenizer.get_vocab()
    # The vocabulary lists single characters first, then longer tokens by falling frequency.
    tokens = [t for t in sorted(vocabulary, key=vocabulary.get) if not t.startswith("[unused")]
    ids = torch.tensor(
        [[tokenizer.cls_token_id, vocabulary[token], tokenizer.sep_token_id] for token in tokens]
    )
    with torch.no_grad():
        batches = torch.split(ids, 512)
        states = [model[0].auto_model(batch).last_hidden_state.mean(1) for batch in batches]
    return tokens, torch.cat(states).numpy()


def write_table(path: Path) -> None:
    tokens, vectors = embed_tokens()
    vectors -= vectors.mean(axis=0)
    _, _, axes = np.linalg.svd(vectors, full_matrices=False)
    vectors = vectors @ axes[:TABLE_WIDTH].T
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    rank = np.maximum(np.arange(len(tokens)) - tokens.index("the"), 0) + 2
    frequency = 1 / rank / np.log(len(tokens))
    peak = np.abs(vectors).max(axis=1) / 127
    np.savez_compressed(
        path,
        tokens=np.frombuffer("\n".join(tokens).encode(), dtype=np.uint8),
        vectors=np.round(vectors / peak[:, None]).astype(np.int8),
        scales=(peak * SMOOTHING / (SMOOTHING + frequency)).astype(np.float32),
    )


if __name__ == "__main__":
    write_table(TABLE_FILE)
