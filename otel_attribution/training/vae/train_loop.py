"""Fit the VAE to successful runs by gradient descent."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil

import numpy as np
import torch

from otel_attribution.scoring.transition_counts import MAX_ACTIONS
from otel_attribution.scoring.vae import VaeSpec
from otel_attribution.scoring.vae_inputs import MEASURES, VaeInputs, join
from otel_attribution.training.vae.model import TreeVae

LEARNING_RATE = 2e-3
BATCH_STEPS = 256
# A measure recorded on fewer steps than this is masked.
MIN_MEASURED_STEPS = 10
# A longer run is trained on by its first steps, since one batch must hold it.
MAX_RUN_STEPS = 2000


@dataclass(frozen=True, slots=True)
class Schedule:
    epochs: int = 50
    # Bounds on the number of batches: few runs need more passes, and many need fewer.
    min_updates: int = 200
    max_updates: int | None = 600
    prefix_share: float = 0.3  # The share of runs that are cut to a random prefix in each epoch.
    decay: bool = True  # Whether the learning rate falls to zero.

    def updates(self, runs: Sequence[VaeInputs]) -> int:
        wanted = self.epochs * -(-sum(len(run.parents) for run in runs) // BATCH_STEPS)
        if self.max_updates is None:
            return wanted
        # A batch holds whole runs, so very long ones make each batch cost more.
        typical = sum(min(len(run.parents), MAX_RUN_STEPS) for run in runs) / len(runs)
        updates = max(self.min_updates, min(wanted, self.max_updates))
        return ceil(updates / max(1.0, typical / BATCH_STEPS))


def fit_vae(
    runs: Sequence[VaeInputs],
    spec: VaeSpec,
    schedule: Schedule,
    seed: int,
    on_progress: Callable[[float], None] = lambda _: None,
) -> TreeVae:
    """`on_progress` is called with each finished share of the work."""
    torch.manual_seed(seed)
    model = TreeVae(fit_spec(runs, spec), runs[0].names.shape[1])
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE, fused=True)
    updates = schedule.updates(runs)
    batches = _batches(runs, schedule.prefix_share, np.random.default_rng(seed))
    for number, batch in enumerate(islice(batches, updates)):
        if schedule.decay:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 - 2 * number / updates)
        optimizer.zero_grad()
        torch.autograd.backward(model.loss(batch))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        on_progress(1 / updates)
    return model.eval()


def fit_spec(runs: Sequence[VaeInputs], spec: VaeSpec) -> VaeSpec:
    """`spec`, with the actions and measures that these runs hold."""
    actions = Counter(action for run in runs for action in run.actions)
    counts = np.sum([np.isfinite(run.usage).sum(axis=0) for run in runs], axis=0)
    measures = [m for m, n in zip(MEASURES, counts, strict=True) if n >= MIN_MEASURED_STEPS]
    if not spec.predictive:
        return spec.model_copy(update={"measures": [m for m in measures if m != "latency"]})
    common = [action for action, _ in actions.most_common(MAX_ACTIONS)]
    return spec.model_copy(update={"actions": common, "measures": measures})


def _batches(
    runs: Sequence[VaeInputs], prefix_share: float, rng: np.random.Generator
) -> Iterator[VaeInputs]:
    while True:
        batch, size = [], 0
        for index in rng.permutation(len(runs)):
            run = runs[index]
            length = min(len(run.parents), MAX_RUN_STEPS)
            if rng.random() < prefix_share:
                length = int(rng.integers(length)) + 1
            batch.append(run if length == len(run.parents) else run.prefix(length))
            size += length
            if size >= BATCH_STEPS:
                yield join(batch)
                batch, size = [], 0
        if batch:
            yield join(batch)
