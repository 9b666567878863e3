"""A bounded index of healthy runs, looked up by task. It holds vectors and bits, never text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from otel_attribution._internal.gil import pause
from otel_attribution.scoring.index_sections import argument_section
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.text.encoders import TABLE_WIDTH, Floats

Bits = NDArray[np.uint8]

MAX_RUNS = 2000
# Tasks at least this similar count as the same task. One clause more makes another task, whose
# healthy runs would look faulty beside those of the first.
SAME_TASK = 0.99

# A run is hashed into one row of bits. So many words share each bit that none can be read back.
SECTIONS = {
    "calls": slice(0, 512),
    "reads": slice(512, 1024),
    "writes": slice(1024, 2048),
    "answer": slice(2048, 4096),
}
WIDTH = 4096
_STARTS = np.array([section.start for section in SECTIONS.values()])
_BYTE_STARTS = _STARTS // 8
_BITS_IN_BYTE = np.array([byte.bit_count() for byte in range(256)], np.float32)
FEATURE_PREFIX = "memory_"  # Of the features that compare a run with its neighbours, as stored.
_NEIGHBORS = 32
# How fast a neighbour's weight falls as its task gets less similar than the nearest one.
_BANDWIDTH = 0.02
_COUNTED_REPEATS = 3
_ANSWER_WORDS = 200


@dataclass(slots=True)
class Sketch:
    """One run, as the index holds it."""

    task: Floats
    bits: Bits
    call_bits: dict[int, int]  # By step.
    argument_bits: dict[int, list[int]]  # By step; without the words that the task gave.


@dataclass(slots=True)
class NeighborStats:
    """How a run compares with the healthy runs of the most similar tasks."""

    likeness: float  # Of the most similar task.
    features: dict[str, float]
    shares: Floats  # For each bit, the share of those runs that have it.
    unseen_share: float  # The share left for what none of them did; it falls as their number grows.


def sketch(parsed: ParsedRun, task: Floats) -> Sketch:
    pause()
    steps, texts = parsed.steps, parsed.texts
    made: dict[str, int] = {}
    calls, arguments, set_bits = {}, {}, []
    for index in sorted(set(range(1, len(steps))).difference(parsed.chats)):
        operator = steps[index].operator
        count = made[operator] = min(made.get(operator, 0) + 1, _COUNTED_REPEATS)
        [calls[index]] = _hashed("calls", operator, [str(count)])
        if words := texts[index].arguments:
            section = argument_section(operator)
            arguments[index] = _hashed(section, operator, words - parsed.asked)
            set_bits += arguments[index] + _hashed(section, operator, words & parsed.asked)
    if parsed.answer is not None:
        set_bits += _hashed("answer", "", set(texts[parsed.answer].words[:_ANSWER_WORDS]))
    bits = np.zeros(WIDTH, np.uint8)
    bits[[*set_bits, *calls.values()]] = 1
    return Sketch(task, bits, calls, arguments)


class RunIndex:
    def __init__(self, tasks: Floats, packed: Bits) -> None:
        self.tasks, self.packed = tasks.astype(np.float32), packed
        counts = np.unpackbits(packed, axis=1).sum(axis=0, dtype=np.float32)
        self._usual = counts / (len(packed) + 1)
        self._sizes = _count(packed)

    @classmethod
    def of(cls, sketches: Sequence[Sketch]) -> "RunIndex":
        kept = sketches[:MAX_RUNS]
        tasks = np.array([run.task for run in kept], np.float16).reshape(-1, TABLE_WIDTH)
        bits = np.array([run.bits for run in kept], np.uint8).reshape(-1, WIDTH)
        return cls(tasks.astype(np.float32), np.packbits(bits, axis=1))

    def neighbor_stats(self, run: Sketch) -> NeighborStats | None:
        if not len(self.tasks):
            return None
        pause()
        if run.task.any():
            similarity = self.tasks @ run.task
            neighbors = np.argsort(-similarity)[:_NEIGHBORS]
            nearest = float(similarity[neighbors[0]])
            weights = np.exp((similarity[neighbors] - nearest) / _BANDWIDTH)
        else:  # With content off, the runs that made the most similar calls stand in.
            calls = np.packbits(run.bits[SECTIONS["calls"]])
            distances = np.unpackbits(self.packed[:, : len(calls)] ^ calls, axis=1).sum(axis=1)
            neighbors = np.argsort(distances, kind="stable")[:_NEIGHBORS]
            nearest, weights = 0.0, np.ones(len(neighbors), np.float32)
        bits = np.unpackbits(self.packed.take(neighbors, axis=0), axis=1)
        support = float(weights.sum())
        # Unlike `dot`, it makes no copy of the bits as floats, which would fill the CPU's cache.
        shares = np.einsum("p,pb->b", weights / (support + 1), bits)
        features = self._compare(run.bits, neighbors[weights > 0.1], shares)
        pause()
        features |= {"likeness": nearest, "peers": float(np.log(support))}
        named = {FEATURE_PREFIX + name: value for name, value in features.items()}
        return NeighborStats(nearest, named, shares, 1 / (support + 1))

    def _compare(self, own: Bits, neighbors: NDArray[np.intp], shares: Floats) -> dict[str, float]:
        # What sets this task's runs apart: "the" is in every answer, and shows nothing.
        expected = _squared(shares, times=2) * np.maximum(shares - self._usual, 0.1)
        lacking = expected * (1 - own)
        missing = np.add.reduceat(lacking, _STARTS)
        packed = np.packbits(own)
        both = _count(self.packed.take(neighbors, axis=0) & packed)
        either = self._sizes.take(neighbors, axis=0) + _count(packed) - both
        measures = {
            "missing": np.log1p(missing),
            "missing_share": missing / (np.add.reduceat(expected, _STARTS) + 0.1),
            "most_missed": np.maximum.reduceat(lacking, _STARTS),
            "strange": np.log1p(np.add.reduceat(own * _squared(1 - shares, times=4), _STARTS)),
            "distance": ((either - both) / (either + 1)).min(axis=0),
        }
        return {
            f"{section}_{measure}": value
            for measure, values in measures.items()
            for section, value in zip(SECTIONS, values.tolist(), strict=True)
        }


def _count(packed: Bits) -> Floats:
    """For each row and section, how many bits are set."""
    return np.add.reduceat(_BITS_IN_BYTE.take(packed), _BYTE_STARTS, axis=-1)


def _squared(values: Floats, times: int) -> Floats:
    """Many times quicker than `**`."""
    for _ in range(times):
        values = values * values
    return values


def _hashed(section: str, salt: str, words: Iterable[str]) -> list[int]:
    place, seed = SECTIONS[section], crc32(salt.encode(errors="replace"))
    start, size = place.start, place.stop - place.start
    return [start + crc32(word.encode(), seed) % size for word in words]
