"""An episode's five vectors. Text is embedded from the episode, so only by opt-in and redacted."""

from collections.abc import Iterable
from functools import cache
from hashlib import sha256

import numpy as np

from otel_attribution._internal.redaction import without_suffixes
from otel_attribution.schemas.episode import EmbeddingFields, Episode
from otel_attribution.schemas.steps import Run, StepKind
from otel_attribution.scoring.parsed_run import parse_run
from otel_attribution.scoring.text.encoders import TABLE_FILE, Floats, token_table
from otel_attribution.scoring.text.words import split_words
from otel_attribution.scoring.vae import Vae
from otel_attribution.scoring.vae_inputs import featurize

_DIGITS = 4


def embedding_fields(episode: Episode, run: Run, vae: Vae | None) -> EmbeddingFields:
    annotation = episode.failure_annotation
    modes = [annotation.primary_failure_mode, *(annotation.secondary_failure_modes or ())]
    signals = dict.fromkeys(item.signal for item in annotation.evidence or ())
    retrieved = [s.output for s in episode.execution_trace if s.kind == StepKind.RETRIEVAL]
    vectors = {
        "task_embedding": _of_texts([episode.task.input]),
        "trajectory_embedding": _of_tree(run, vae) if vae else None,
        "decision_embedding": _of_names(choice.selected for choice in episode.decision_trace),
        "failure_embedding": _of_names([*modes, *signals]),
        "memory_embedding": _of_texts(retrieved),
    }
    versions = {slot: _table_version() for slot, vector in vectors.items() if vector}
    if vae and "trajectory_embedding" in versions:
        versions["trajectory_embedding"] = _version("tree-lstm", vae.encoder)
    return EmbeddingFields(**vectors, versions=versions)


def _of_texts(texts: Iterable[object]) -> list[float] | None:
    words = (split_words(without_suffixes(text)) for text in texts if isinstance(text, str))
    return _unit_sum(map(token_table().embed_words, words))


def _of_names(names: Iterable[str | None]) -> list[float] | None:
    return _unit_sum(map(token_table().embed_name, filter(None, names)))


def _of_tree(run: Run, vae: Vae) -> list[float] | None:
    """The mean state of the steps. The encoder reads names and the tree's shape, and no text."""
    no_task = token_table().embed_words([])
    [inputs] = featurize([parse_run(run)], [no_task], vae.embed_name)
    return _unit_sum(vae.encode(inputs))


def _unit_sum(vectors: Iterable[Floats]) -> list[float] | None:
    total = np.asarray(np.sum(list(vectors), axis=0), np.float64)
    length = np.linalg.norm(total)
    return (total / length).round(_DIGITS).tolist() if length else None


@cache
def _table_version() -> str:
    return _version("token-table", TABLE_FILE.read_bytes())


def _version(encoder: str, weights: bytes) -> str:
    # The 1 stands for what is fed to the encoder: raise it when that changes.
    return f"{encoder}/1/{sha256(weights).hexdigest()[:12]}"
