"""A run as the arrays that the VAE reads. Training and inference share this one function."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import accumulate, chain, pairwise
from math import log, log1p, nan
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from otel_attribution._internal.gil import pause
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.parsed_run import ParsedRun, is_call
from otel_attribution.scoring.residuals import COSTS
from otel_attribution.scoring.text.encoders import TABLE_WIDTH, Floats, NameEncoder, token_table
from otel_attribution.scoring.text.provenance import StepText

Indices = NDArray[np.int64]

SHORT = 32  # The leading columns of an embedding, which are enough to tell names apart.
TASK_WIDTH = 64
HISTORY_WIDTH = 7
CONTEXT_WIDTH = TASK_WIDTH + 9 * SHORT + HISTORY_WIDTH
MEASURES = tuple(cost.name for cost in COSTS)
REPLY = "reply"

# Centres log token counts near zero.
_TYPICAL_LOG_TOKENS = 5.0
# Added to each duration, so that 1 ms against 10 ms is no anomaly.
_LATENCY_FLOOR_SECONDS = 0.1
# Brings the entries of a short embedding near unit size.
_GAIN = 6.0
_CHAT = StepKind.LLM  # Python 3.11 takes long to look up a member of an enum.


@dataclass(slots=True)
class VaeInputs:
    """One row a step. NaN marks a value that the spans do not give."""

    # What the encoder reads.
    names: Floats  # The agent's and the operator's embeddings.
    parents: Indices
    depths: Indices
    # What the decoder is told.
    context: Floats  # The task and the earlier steps: nothing of the step itself.
    choice: Floats  # What the step set out to do.
    # What the decoder predicts, besides the names.
    usage: Floats  # One column for each of MEASURES, as a logarithm.
    content: Floats
    stop: Floats  # 1 on the last step of a run that has ended.
    actions: NDArray[np.object_]  # Who did what, as text.
    failed: NDArray[np.bool_]
    # For the ranker: how near a model call's reply is to the task.
    on_task: Floats

    def prefix(self, length: int) -> "VaeInputs":
        """The run as it stood after `length` steps."""
        return self.part(0, length)

    def part(self, start: int, end: int) -> "VaeInputs":
        return VaeInputs(*[array[start:end] for array in _arrays(self)])


_arrays = attrgetter(*[field.name for field in fields(VaeInputs)])


def featurize(
    runs: Sequence[ParsedRun], tasks: Sequence[Floats], embed_name: NameEncoder
) -> list[VaeInputs]:
    """The runs share their arrays, since numpy takes as long for a few rows as for a hundred."""
    steps, table = [step for parsed in runs for step in parsed.steps], token_table()
    count, sizes = len(steps), [len(parsed.steps) for parsed in runs]
    bounds = list(pairwise(accumulate(sizes, initial=0)))
    choices = [choice for parsed in runs for choice in _choices(parsed)]
    history, requested, siblings, depths = zip(*chain(*map(_history, runs)), strict=True)
    parents = np.array([step.parent for step in steps])
    starts = np.repeat([start for start, _ in bounds], sizes)

    # One more row, of zeros, stands for "no such step" at index -1.
    short = np.zeros((count + 1, 5, SHORT), np.float32)
    named = [*[s.agent for s in steps], *[s.operator for s in steps], *choices, *requested]
    vocabulary = {name: row for row, name in enumerate(dict.fromkeys(named))}
    rows = np.array(list(map(vocabulary.get, named))).reshape(4, count).T
    short[:count, :4] = np.array(list(map(table.embed_name, vocabulary)))[rows, :SHORT]
    said, spoke = _embed_texts([text for parsed in runs for text in parsed.texts])
    short[:count, 4] = said[:, :SHORT]
    short *= _GAIN
    previous = short.take(_rows(np.arange(count) - starts - 1, starts), 0)
    earlier = np.concatenate([previous[start:end, 1].cumsum(axis=0) for start, end in bounds])
    task = np.repeat(tasks, sizes, 0)
    context = np.concatenate(
        [
            task[:, :TASK_WIDTH] * _GAIN,
            short[_rows(parents, starts), :2].reshape(count, -1),
            previous[:, :3].reshape(count, -1),
            previous[:, 4],
            np.tanh(earlier / 4),
            short[_rows(np.array(siblings), starts), 2],
            short[:count, 3],
            np.array(history, np.float32),
        ],
        axis=1,
    )
    pause()
    names = np.array(list(map(embed_name, vocabulary)))
    names *= np.float32(names.shape[1] ** 0.5)
    content = np.full((count, SHORT), nan, np.float32)
    content[spoke] = short[spoke, 4]
    actions = [f"{s.agent}/{s.operator}/{choice}" for s, choice in zip(steps, choices, strict=True)]
    stop = np.zeros(count, np.float32)
    stop[[end - 1 for _, end in bounds]] = [1 if parsed.run.ended else nan for parsed in runs]
    leaves = chain(*[parsed.leaves for parsed in runs])
    together = VaeInputs(
        names=names.take(rows[:, :2], 0).reshape(count, -1),
        parents=parents,
        depths=np.array(depths),
        context=context,
        choice=short[:count, 2],
        usage=np.array(list(map(_usage, steps, leaves)), np.float32),
        content=content,
        stop=stop,
        actions=np.array(actions, object),
        failed=np.array([step.failed for step in steps]),
        on_task=np.einsum("ij,ij->i", said, task) * [step.kind is _CHAT for step in steps],
    )
    return [together.part(start, end) for start, end in bounds]


def _rows(indices: Indices, starts: Indices) -> Indices:
    """From a step's index in its run to its row among all the runs. -1 stays -1."""
    return np.where(indices < 0, -1, indices + starts)


def _embed_texts(texts: list[StepText]) -> tuple[Floats, list[int]]:
    """A row for each, and the rows that have words."""
    said, spoke, table = np.zeros((len(texts), TABLE_WIDTH), np.float32), [], token_table()
    for index, text in enumerate(texts):
        if words := text.words:
            pause()
            said[index] = table.embed_words(words)
            spoke.append(index)
    return said, spoke


def join(parts: Sequence[VaeInputs]) -> VaeInputs:
    """Several runs as one forest."""
    if len(parts) == 1:
        return parts[0]
    joined = VaeInputs(*map(np.concatenate, zip(*map(_arrays, parts), strict=True)))
    sizes = np.array([len(part.parents) for part in parts])
    joined.parents = _rows(joined.parents, np.repeat(sizes.cumsum() - sizes, sizes))
    return joined


def levels(inputs: VaeInputs) -> list[tuple[Indices, Indices]]:
    """Deepest first: a level's rows, and the place in it of each parent of the level below."""
    order = np.argsort(-inputs.depths, kind="stable")
    bounds = np.flatnonzero(np.diff(inputs.depths[order])) + 1
    below = order[:0]
    found = []
    for rows in np.split(order, bounds):
        found.append((rows, np.searchsorted(rows, inputs.parents[below])))
        below = rows
    return found


def _choices(parsed: ParsedRun) -> list[str]:
    """A model call's choice is the first tool that it called, seen even with content off."""
    steps = parsed.steps
    called: dict[int | None, str] = {}
    for step, caller in zip(steps, parsed.callers, strict=True):
        called.setdefault(caller, step.operator)
    choices = [step.operator for step in steps]
    for index in parsed.chats:
        calls = steps[index].tool_calls
        choices[index] = calls[0].name if calls else called.get(index, REPLY)
    return choices


def _history(parsed: ParsedRun) -> list[tuple[tuple[float, ...], str, int, int]]:
    """For each step: facts from before it, the awaited tool, its previous sibling, its depth."""
    pause()
    rows: list[tuple[tuple[float, ...], str, int, int]] = []
    depths: list[int] = []
    last_child: dict[int, int] = {}
    awaited: dict[int, deque[str]] = {}
    # By parent: the last prompt's size in tokens, and the characters gathered since.
    prompts: dict[int, float] = {}
    gathered: dict[int, int] = {}
    failed = False
    for index, step in enumerate(parsed.steps):
        parent = step.parent
        queue, prompt = awaited.get(parent), prompts.get(parent)
        depths.append(depths[parent] + 1 if parent >= 0 else 0)
        facts = (
            log1p(index) / 2,
            log1p(depths[index]),
            failed,
            bool(queue),
            prompt is not None,
            prompt or 0.0,
            log1p(gathered.get(parent, 0)) / 4,
        )
        rows.append((facts, queue[0] if queue else "", last_child.get(parent, -1), depths[index]))
        last_child[parent], failed = index, step.failed
        if step.kind is _CHAT:
            awaited[parent] = deque([call.name for call in step.tool_calls])
            gathered[parent] = 0
            if step.input_tokens is not None:
                prompts[parent] = log1p(step.input_tokens) - _TYPICAL_LOG_TOKENS
        elif queue and is_call(step):
            queue.popleft()
        gathered[parent] = gathered.get(parent, 0) + len(step.output or "")
    return rows


def _usage(step: Step, leaf: bool) -> tuple[float, float, float]:
    # A parent's duration only repeats its children's.
    seconds = (step.end_ns - step.start_ns) / 1e9 if leaf and step.end_ns is not None else 0
    return (
        nan if step.input_tokens is None else log1p(step.input_tokens) - _TYPICAL_LOG_TOKENS,
        nan if step.output_tokens is None else log1p(step.output_tokens) - _TYPICAL_LOG_TOKENS,
        log(seconds + _LATENCY_FLOOR_SECONDS) if seconds > 0 else nan,
    )
