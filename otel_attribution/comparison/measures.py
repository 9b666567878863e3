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
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.signals.errors import unresolved_error

Reals = NDArray[np.float64]
Indices = NDArray[np.intp]

# The rates that are not a signal's.
USE = "use"
FAILED = "failed_outcome"
FLAGGED = "flagged"
CONSTANT = "constant_result"
# Amounts are compared as logarithms, after adding this, so that small values do not count.
AMOUNT_FLOORS = {"input_tokens": 1.0, "output_tokens": 1.0, "seconds": 0.1, "calls": 0.0}
# These are wrong whatever the task and the agent.
HARD_FAILURES = {unresolved_error.name, *(s.name for s in SIGNALS.values() if s.hard_weight)}

_TOOL_CALLS = ""  # Only the denominator of a tool's rates.
_RECENT_RESULTS = 4
_ALL_RUNS = Subject("agent", "")  # Only what a new agent is compared with.
_MISSED_RUNS = 10  # Over time, an agent is new if it should have had this many before its first.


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
    series = {measure: _summed(measure, np.frombuffer(values)) for measure, values in rows.items()}
    found = {}
    for measure, own in series.items():
        kind, agent, _ = measure.subject
        if measure.what == USE:
            parent = _ALL_RUNS if kind == "agent" else Subject("agent", agent)
            found[measure] = _out_of(own, series[Measure(USE, parent)])
        elif not own.counts.any():  # A signal: out of a tool's calls, or else of runs.
            base = Measure(_TOOL_CALLS if kind == "tool" else USE, measure.subject)
            found[measure] = _out_of(own, series[base])
        elif measure.what != _TOOL_CALLS:
            found[measure] = own
    after = np.array([conversation[0].after for conversation in conversations])
    return [
        _with_past(own, found, after) for own in found.values() if own.measure.subject != _ALL_RUNS
    ]


def _with_past(own: Series, found: dict[Measure, Series], after: NDArray[np.bool_]) -> Series:
    """A new agent has no past of its own, so its failures follow those of all earlier runs."""
    what, subject = own.measure
    if subject.kind != "agent" or what not in (FAILED, *HARD_FAILURES):
        return own
    used = np.flatnonzero(found[Measure(USE, subject)].totals)
    if after.any():
        earlier, is_new = ~after, after[used].all()
    else:
        earlier = np.arange(len(after)) < used[0]
        is_new = used[0] * len(used) / (len(after) - used[0]) >= _MISSED_RUNS
    if not is_new:
        return own
    everyone = found[Measure(what, _ALL_RUNS)]
    past = everyone.select(earlier[everyone.conversations])
    rows = [np.column_stack((s.conversations, s.totals, s.counts)) for s in (past, own)]
    return _summed(own.measure, np.concatenate(rows))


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
    yield USE, _ALL_RUNS, 1, 1
    for signal in HARD_FAILURES & {s for each in run.activities.values() for s in each.signals}:
        yield signal, _ALL_RUNS, 1, 0
    if run.success is not None:
        yield FAILED, lead, not run.success, 1
        yield FAILED, _ALL_RUNS, not run.success, 1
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


def _summed(measure: Measure, values: Reals) -> Series:
    indices, totals, counts = values.reshape(-1, 3).T
    conversations, rows = np.unique(indices.astype(np.intp), return_inverse=True)
    sums = (np.bincount(rows, column).astype(np.float64) for column in (totals, counts))
    return Series(measure, conversations, *sums)


def _out_of(events: Series, base: Series) -> Series:
    totals = np.zeros(len(base.totals))
    totals[np.searchsorted(base.conversations, events.conversations)] = events.totals
    return Series(events.measure, base.conversations, totals, base.totals)
