"""The VAE's own score, with no signal and no ranker, on apps that it was not trained on.

Both of the paper's versions are this project's reading. All three embed text with the static table.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy import left_out
from benchmarks.accuracy.left_out import app_of
from benchmarks.accuracy.tables import Rows
from otel_attribution.evaluation import metrics
from otel_attribution.scoring.feature_extractor import PreparedRun
from otel_attribution.scoring.surprise import Reals
from otel_attribution.scoring.text.encoders import TABLE_WIDTH, token_table
from otel_attribution.scoring.vae import VaeSpec
from otel_attribution.scoring.vae_inputs import VaeInputs
from otel_attribution.training.examples import Example
from otel_attribution.training.train import Configuration
from otel_attribution.training.vae.train_loop import Schedule

FOLDS = 4
CORPUS_STEPS = 2000
SCHEDULE = Schedule(min_updates=500, max_updates=500)


class Version(NamedTuple):
    spec: VaeSpec
    inputs: Callable[[PreparedRun], VaeInputs] = lambda run: run.vae_inputs
    adds_paths: bool = False
    adds_jump: bool = False


def with_content(run: PreparedRun) -> VaeInputs:
    """Each step also embeds its content, and its fit to the task and to its ancestors."""
    inputs, embed = run.vae_inputs, token_table().embed_words
    said = [[*t.words, *sorted(t.arguments), *t.result.decode().split()] for t in run.parsed.texts]
    content = np.array([embed(words) for words in said])
    content[0] = run.task
    above = np.zeros_like(content)
    for index, parent in enumerate(inputs.parents[1:], 1):
        above[index] = above[parent] + content[parent]
    above /= np.maximum(inputs.depths, 1)[:, None]
    fits = np.c_[content @ run.task, (content * above).sum(axis=1)]
    added = np.c_[content, fits] * TABLE_WIDTH**0.5
    return replace(inputs, names=np.c_[inputs.names, added].astype(np.float32))


VERSIONS = {
    "the paper's first version": Version(VaeSpec(predictive=False, general=True)),
    "its second version": Version(
        VaeSpec(predictive=False, general=True), with_content, True, True
    ),
    "the default, predictive": Version(VaeSpec(general=True)),
}


def paths(inputs: VaeInputs) -> Iterator[VaeInputs]:
    """From the root to each other step."""
    found = [[0]]
    for index, parent in enumerate(inputs.parents[1:], 1):
        found.append(rows := [*found[parent], index])
        path = VaeInputs(*(getattr(inputs, field.name)[rows] for field in fields(inputs)))
        yield replace(path, parents=np.arange(len(rows)) - 1)


def step_scores(
    examples: list[Example], version: Version
) -> Iterator[tuple[Example, Reals, Reals]]:
    """For each run, each step's score, and what orders the steps. Apps are held out in groups."""
    apps = sorted({app_of(each) for each in examples})
    folds = [apps.index(app_of(each)) % FOLDS for each in examples]
    runs = list(zip(examples, [version.inputs(e.prepared) for e in examples], folds, strict=True))
    learn = Configuration(version.spec, SCHEDULE).learner(0, lambda _: None)
    for fold in range(FOLDS):
        healthy = [inputs for each, inputs, own in runs if each.healthy and own != fold]
        if version.adds_paths:
            healthy += [path for inputs in healthy for path in paths(inputs)]
        vae = learn(healthy)
        for example, inputs, own in runs:
            if own == fold:
                scores = vae.residuals(inputs)["vae"]
                order = (scores - scores.mean()) / (scores.std() + 1e-6)
                if version.adds_jump:
                    order += np.maximum(order - order[np.maximum(inputs.parents, 0)], 0)
                yield example, scores, order


def table(folder: Path) -> Rows:
    """Each figure is a mean over the apps."""
    yield ["VAE", "exact step", "among model calls", "top fifth", "AUROC of the run's mean score"]
    examples = [each for each in left_out.examples(folder, CORPUS_STEPS) if not each.synthetic]
    for title, version in VERSIONS.items():
        hits, means = defaultdict(list), defaultdict(lambda: ([], []))
        for example, scores, order in step_scores(examples, version):
            if example.cause_weights:
                hits[app_of(example)].append(_hits(example, order))
            if example.success is not None:
                means[app_of(example)][example.success].append(float(scores.mean()))
        shares = np.mean([np.mean(own, axis=0) for own in hits.values()], axis=0)
        areas = [area.value for sides in means.values() if (area := metrics.auroc(*sides))]
        yield [title, *(f"{share:.0%}" for share in shares), f"{np.mean(areas):.2f}"]


def _hits(example: Example, order: Reals) -> list[bool]:
    cause = max(example.cause_weights, key=example.cause_weights.get)
    ranked = (1 + np.argsort(-order[1:], kind="stable")).tolist()  # The top step holds the others.
    chats = [index for index in ranked if index in example.prepared.parsed.chats]
    return [cause in some for some in (ranked[:1], chats[:1], ranked[: ceil(len(order) / 5)])]
