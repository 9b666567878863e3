"""What is compared: rates and amounts for each agent, tool and model, summed by conversation."""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from otel_attribution.comparison.summaries import Activity, Call, RunSummary, Subject

Reals = NDArray[np.float64]
Indices = NDArray[np.intp]

# The rates that are not a signal's.
USE = "use"
FAILED = "failed_outcome"
FLAGGED = "flagged"
CONSTANT = "constant_result"
# Amounts are compared as logarithms, after adding this, so that small values do not count.
AMOUNT_FLOORS = {"input_tokens": 1.0, "output_tokens": 1.0, "seconds": 0.1, "calls": 0.0}

_TOOL_CALLS = ""  # Only the denominator of a tool's rates.
_RECENT_RESULTS = 4


class Measure(NamedTuple):
    what: str
    subject: Subject

    @property
    def is_rate(self) -> bool:
        return self.what not in AMOUNT_FLOORS


@dataclass(slots=True)
class Series:
    """One measure, in the conversations that have it. The mean is `totals` over `counts`."""

    measure: Measure
    conversations: Indices  # In ascending order.
    totals: Reals
    counts: Reals

    def select(self, chosen: NDArray[np.bool_] | slice) -> "Series":
        return Series(
            self.measure, self.conversations[chosen], self.totals[chosen], self.counts[chosen]
        )

    @property
    def mean(self) -> float:
        return float(self.totals.sum() / self.counts.sum())


Conversation = list[RunSummary]


def by_conversation(runs: list[RunSummary]) -> list[Conversation]:
    """In order of their first run. Turns are not independent, so these are what is counted."""
    found: dict[tuple[bool, str], Conversation] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.start_ns):  # Without times, in the order read.
        found[run.after, run.conversation].append(run)
    return list(found.values())


def all_series(conversations: list[Conversation]) -> list[Series]:
    rows: dict[Measure, array[float]] = defaultdict(lambda: array("d"))
    results = _RecentResults()
    for index, conversation in enumerate(conversations):
        for run in conversation:
            for what, subject, total, count in _observations(run, results):
                rows[Measure(what, subject)].extend((index, total, count))
    series = {measure: _summed(measure, values) for measure, values in rows.items()}
    runs = np.array([len(conversation) for conversation in conversations], np.float64)
    everything = Series(Measure(USE, Subject("agent", "")), np.arange(len(runs)), runs, runs)
    found = []
    for measure, own in series.items():
        kind, agent, _ = measure.subject
        if measure.what == USE:
            parent = Measure(USE, Subject("agent", agent))
            found.append(_out_of(own, everything if kind == "agent" else series[parent]))
        elif not own.counts.any():  # A signal: out of a tool's calls, or else of runs.
            base = Measure(_TOOL_CALLS if kind == "tool" else USE, measure.subject)
            found.append(_out_of(own, series[base]))
        elif measure.what != _TOOL_CALLS:
            found.append(own)
    return found


class _RecentResults:
    """Comparing with a few earlier calls, not all, keeps the rate apart from a window's size."""

    def __init__(self) -> None:
        self._recent: dict[tuple[bool, Subject], deque[tuple[int, int]]] = defaultdict(
            lambda: deque(maxlen=_RECENT_RESULTS)
        )

    def repeats(self, after: bool, tool: Subject, calls: list[Call]) -> Iterator[bool]:
        """For each call, whether a recent one with other arguments gave the same result."""
        recent = self._recent[after, tool]
        for digests in filter(None, (call.digests for call in calls)):
            if others := [result for arguments, result in recent if arguments != digests[0]]:
                yield digests[1] in others
            if digests not in recent:
                recent.append(digests)


def _observations(
    run: RunSummary, results: _RecentResults
) -> Iterator[tuple[str, Subject, float, int]]:
    """Each measure's total and count in one run. A signal's count is filled in later."""
    lead = Subject("agent", run.agent)
    yield FLAGGED, lead, run.flagged, 1
    if run.success is not None:
        yield FAILED, lead, not run.success, 1
    if run.seconds is not None:
        yield "seconds", lead, log(run.seconds + AMOUNT_FLOORS["seconds"]), 1
    for subject, activity in run.activities.items():
        yield USE, subject, 1, 1
        for signal, steps in activity.signals.items():
            yield signal, subject, steps if subject.kind == "tool" else 1, 0
        for what, values in _amounts(subject, activity).items():
            if values:
                yield what, subject, sum(log(v + AMOUNT_FLOORS[what]) for v in values), len(values)
        if subject.kind == "tool":
            yield _TOOL_CALLS, subject, len(activity.calls), 1
            if repeats := list(results.repeats(run.after, subject, activity.calls)):
                yield CONSTANT, subject, sum(repeats), len(repeats)


def _amounts(subject: Subject, activity: Activity) -> dict[str, list[float]]:
    """An agent's tokens are those of the whole run, and a model's those of each call."""
    calls = activity.calls
    tokens: dict[str, list[float]] = {
        "input_tokens": [call.input_tokens for call in calls if call.input_tokens is not None],
        "output_tokens": [call.output_tokens for call in calls if call.output_tokens is not None],
    }
    number: dict[str, list[float]] = {"calls": [len(calls)] if calls else []}
    if subject.kind == "agent":
        return number | {what: [sum(values)] for what, values in tokens.items() if values}
    seconds = {"seconds": [call.seconds for call in calls if call.seconds is not None]}
    return seconds | (number if subject.kind == "tool" else tokens)


def _summed(measure: Measure, values: "array[float]") -> Series:
    indices, totals, counts = np.frombuffer(values).reshape(-1, 3).T
    conversations, rows = np.unique(indices.astype(np.intp), return_inverse=True)
    sums = (np.bincount(rows, column).astype(np.float64) for column in (totals, counts))
    return Series(measure, conversations, *sums)


def _out_of(events: Series, base: Series) -> Series:
    totals = np.zeros(len(base.totals))
    totals[np.searchsorted(base.conversations, events.conversations)] = events.totals
    return Series(events.measure, base.conversations, totals, base.totals)
