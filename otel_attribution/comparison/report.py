"""From the summaries of runs to a `Comparison`."""

import numpy as np

from otel_attribution.comparison import changes, detection, statistics
from otel_attribution.comparison.detection import Shift
from otel_attribution.comparison.measures import FLAGGED, USE, Series, all_series, by_conversation
from otel_attribution.comparison.notes import CAPTURE_DIFFERS, blind_spots
from otel_attribution.comparison.renames import apply_renames
from otel_attribution.comparison.summaries import RunSummary
from otel_attribution.comparison.tasks import Tasks, requests_of
from otel_attribution.schemas.comparison import Comparison, Window
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.signals.errors import crash

_CAUSE_PRECEDENCE = 0.1  # Of two like changes, a crash or one in a tool is more often the cause.


def compare_runs(runs: list[RunSummary], names: list[str]) -> Comparison:
    """With two names, compare the runs' windows. With one, find when each change began."""
    dated = len(names) == 1
    renames = apply_renames(runs, lambda run: run.start_ns if dated else run.after)
    conversations = by_conversation(runs)
    after = np.array([conversation[0].after for conversation in conversations])
    series = all_series(conversations)
    capture_differs = not dated and _has_content(runs, False) != _has_content(runs, True)
    if capture_differs:
        series = [each for each in series if not _depends_on_content(each)]
    testable = list(filter(statistics.is_testable, series))
    z = statistics.threshold(2 * len(testable))  # Overall, and within like tasks.
    windows = [
        Window(name, sum(run.after == side for run in runs), int((after == side).sum()))
        for name, side in zip(names, (False, True), strict=False)
    ]
    if dated:
        shifts, mix = detection.over_time(testable, conversations, z), []
        after = np.arange(len(after)) >= len(after) // 2  # The easiest change to see.
    else:
        tasks = Tasks(conversations, requests_of(conversations), np.ones_like(after), after)
        shifts = detection.between_windows(testable, after, tasks, z)
        mix = changes.describe_mix(tasks, after, conversations)
    shifts = [shift for shift in shifts if not any(_covers(other, shift) for other in shifts)]
    shifts.sort(key=_order)
    found = [
        *(changes.describe_rename(rename, dated) for rename in renames),
        *mix,
        *(changes.describe_shift(shift, conversations, dated) for shift in shifts),
    ]
    found.sort(key=lambda change: not change.regression)
    notes = list(blind_spots(series, after, z))
    return Comparison(found, windows, [CAPTURE_DIFFERS, *notes] if capture_differs else notes)


def _has_content(runs: list[RunSummary], after: bool) -> bool:
    return any(run.has_content for run in runs if run.after == after)


def _depends_on_content(series: Series) -> bool:
    """Text shows some faults and clears others, even errors. A crash needs none."""
    what = series.measure.what
    return what == FLAGGED or (what in SIGNALS and SIGNALS[what].kind != "fatal_error")


def _order(shift: Shift) -> tuple[bool, float]:
    """The strongest first. Flags follow, as they only sum up other changes."""
    what, subject = shift.before.measure
    is_cause = what == crash.name or (subject.kind == "tool" and what != USE)
    return what == FLAGGED, -shift.strength - _CAUSE_PRECEDENCE * is_cause


def _covers(specific: Shift, general: Shift) -> bool:
    """A change in one tool or model is also one in its agent, which need not be told again."""
    (what, subject), whole = specific.before.measure, general.before.measure
    return (
        what == whole.what != USE
        and subject.kind != "agent" == whole.subject.kind
        and subject.agent == whole.subject.agent
        and specific.rose == general.rose
        and specific.regression >= general.regression
    )
