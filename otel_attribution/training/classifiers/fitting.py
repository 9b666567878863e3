"""From examples to the network's quantised weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from otel_attribution.classifiers.actions import Action
from otel_attribution.classifiers.network import BUCKETS, WINDOW, bucket_rows, split_words
from otel_attribution.classifiers.replies import SentenceKind
from otel_attribution.classifiers.results import THRESHOLDS
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.training.classifiers.templates import SENTENCES, Example, read_templates
from otel_attribution.training.classifiers.whole_sentences import EXAMPLES, read_sentences

LABELS = [
    *(("results", kind) for kind in THRESHOLDS),
    ("results", "refused"),
    *(("tools", kind) for kind in ToolKind),
    *(("replies", kind) for kind in SentenceKind),
    *(("actions", action) for action in Action),
    ("messages", "objection"),
    ("messages", "question"),
]
_WIDTH = 32
_FILTERS = 160
_EPOCHS = 4
_BATCH_SIZE = 256
_MAX_ROW_GRADIENT = 5.0


@dataclass(frozen=True, slots=True)
class _Batch:
    buckets: torch.Tensor  # example, word, part of the word
    targets: torch.Tensor  # NaN where an example says nothing of a label


class _Trainable(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embeddings = nn.EmbeddingBag(BUCKETS, _WIDTH, mode="sum", sparse=True)
        nn.init.normal_(self.embeddings.weight, std=0.01)
        self.filters = nn.Linear(WINDOW * _WIDTH, _FILTERS)
        self.heads = nn.Linear(_FILTERS, len(LABELS))

    def forward(self, buckets: torch.Tensor) -> torch.Tensor:
        count, length, _ = buckets.shape
        parts = buckets.flatten(0, 1)
        # Dropping parts of words teaches it to read a new word by its stem or its ending.
        kept = nn.functional.dropout(torch.ones(parts.shape), 0.15)
        vectors = self.embeddings(parts, per_sample_weights=kept).view(count, length, -1)
        windows = torch.cat([vectors[:, :-2], vectors[:, 1:-1], vectors[:, 2:]], dim=2)
        pooled = self.filters(windows).max(dim=1).values.relu()
        logits: torch.Tensor = self.heads(nn.functional.dropout(pooled, 0.1))
        return logits


def written_examples() -> list[Example]:
    readers = {SENTENCES: read_templates, EXAMPLES: read_sentences}
    return [
        example
        for folder, read in readers.items()
        for file in sorted(folder.glob("*.txt"))
        for example in read(file)
    ]


def fit(examples: list[Example], seed: int) -> dict[str, NDArray[np.generic]]:
    """The same examples give the same weights, on one machine."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    shuffler = np.random.default_rng(seed)
    batches = list(_batches(examples, shuffler))
    order = np.concatenate([shuffler.permutation(len(batches)) for _ in range(_EPOCHS)])
    model = _Trainable()
    dense = torch.optim.AdamW([*model.filters.parameters(), *model.heads.parameters()], fused=True)
    # Plain descent leaves the rows of rare and arbitrary words near zero.
    sparse = torch.optim.SGD(model.embeddings.parameters())
    for step, index in enumerate(order):
        rate = min(1.0, 2 * (1 - step / len(order)))
        dense.param_groups[0]["lr"], sparse.param_groups[0]["lr"] = 0.004 * rate, 0.02 * rate
        batch = batches[index]
        known = ~batch.targets.isnan()
        loss = nn.functional.binary_cross_entropy_with_logits(
            model(batch.buckets)[known], batch.targets[known], reduction="sum"
        )
        model.zero_grad()
        torch.autograd.backward(loss)
        # One large step in a common word's row would take the range that int8 leaves the others.
        rows = model.embeddings.weight
        assert rows.grad is not None
        rows.grad = rows.grad.coalesce()
        rows.grad.values().renorm_(2, 0, _MAX_ROW_GRADIENT)
        dense.step()
        sparse.step()
    return _export({name: value.numpy() for name, value in model.state_dict().items()})


def _batches(examples: list[Example], shuffler: np.random.Generator) -> Iterator[_Batch]:
    """Each batch holds texts of one length, so nothing is padded."""
    by_length: dict[int, list[tuple[NDArray[np.uint16], list[float]]]] = {}
    for index in shuffler.permutation(len(examples)):
        example = examples[index]
        words = bucket_rows(split_words(example.text))
        targets = _targets(example.task, example.label, example.action, example.only)
        by_length.setdefault(len(words), []).append((words, targets))
    for rows in by_length.values():
        for start in range(0, len(rows), _BATCH_SIZE):
            texts, labels = zip(*rows[start : start + _BATCH_SIZE], strict=True)
            yield _Batch(torch.from_numpy(np.array(texts, np.int64)), torch.tensor(labels))


@cache
def _targets(task: str, label: str, action: str | None, only: str | None) -> list[float]:
    truth = {task: label}
    if task == "results":
        return [_result_target(label, name) if head == task else np.nan for head, name in LABELS]
    # Actions are learned from replies and tools' names together, so that the two can be matched.
    if task in ("replies", "tools") and action:
        truth["actions"] = action
    return [
        float(truth[head] == name) if head in truth and only in (None, name) else np.nan
        for head, name in LABELS
    ]


def _result_target(label: str, name: str) -> float:
    """ "Only the owner may edit it" is a refusal from a write, and a fact from a read.

    So `refused` supposes a write, and the other labels suppose nothing.
    """
    if name == "refused":
        return np.nan if label in ("fact", "empty") else float(label in ("error", "refused"))
    return np.nan if label == "refused" else float(label == name)


def _export(state: dict[str, NDArray[np.float32]]) -> dict[str, NDArray[np.generic]]:
    scale = np.abs(state["embeddings.weight"]).max() / 127
    return {
        "labels": np.array([f"{task}.{label}" for task, label in LABELS]),
        "embeddings": np.round(state["embeddings.weight"] / scale).astype(np.int8),
        "filters": (state["filters.weight"].T * scale).reshape(WINDOW, _WIDTH, _FILTERS),
        "filter_biases": state["filters.bias"],
        "weights": state["heads.weight"],
        "biases": state["heads.bias"],
    }
