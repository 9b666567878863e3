"""Put each shift, rename and change of mix into words, with example traces."""

from datetime import UTC, datetime
from math import exp

import numpy as np

from otel_attribution.attribution.advice import advice_for
from otel_attribution.comparison import statistics
from otel_attribution.comparison.detection import Shift
from otel_attribution.comparison.measures import (
    AMOUNT_FLOORS,
    CONSTANT,
    FAILED,
    FLAGGED,
    USE,
    Conversation,
    Measure,
)
from otel_attribution.comparison.renames import Rename
from otel_attribution.comparison.statistics import Mask
from otel_attribution.comparison.summaries import UNTIMED_NS, Activity, RunSummary
from otel_attribution.comparison.tasks import Tasks
from otel_attribution.schemas.comparison import Change
from otel_attribution.scoring.signals import SIGNALS

_EXAMPLES = 3
_MIX_Z = 3.1  # To report a change of mix: one time in a thousand by chance.
_MIX_DIFFERENCE = 0.15
_RATES = {
    USE: "is used",
    FAILED: "has a failed outcome",
    FLAGGED: "is flagged",
    CONSTANT: "gives the same result for other arguments",
}
_ADVICE = {
    USE: "Check whether a new prompt or model skips this step.",
    FAILED: "Read the example traces, and check what was deployed.",
    FLAGGED: "Run `analyze` or `cluster` on the later runs to see what they have in common.",
    CONSTANT: "Check for a stale cache, a stub or an argument that the tool ignores.",
    "input_tokens": "Check for a longer prompt, history or tool result.",
    "output_tokens": "Check whether a new prompt or model writes longer replies.",
    "seconds": "Check the service or model behind this step, and whether it is being retried.",
    "calls": "Check for retries, or a prompt or model that takes more steps.",
}


def describe_shift(shift: Shift, conversations: list[Conversation], dated: bool) -> Change:
    what, subject = measure = shift.before.measure
    low, high = statistics.interval(shift.before, shift.after)
    old, new = shift.before.mean, shift.after.mean
    examples, example = _examples(shift, conversations), ""
    if measure.is_rate:
        unit = "calls" if subject.kind == "tool" and what != USE else "runs"
        earliest = conversations[shift.before.conversations[0]]
        is_new = what != USE and not any(subject in run.activities for run in earliest)
        summary = (
            f"{_RATES.get(what, f'shows {what}')} in {_percent(new)} of {unit}, "
            f"{'up' if shift.rose else 'down'} from {_percent(old)} "
            f"{'in the agents before it ' if is_new else ''}"
            f"({100 * low:+.0f} to {100 * high:+.0f} points)"
        )
        if reason := next(filter(None, (_reason(run, measure) for run in examples)), None):
            example = f", as in: {reason}"
    else:
        old, new = (round(max(exp(mean) - AMOUNT_FLOORS[what], 0), 6) for mean in (old, new))
        unit = "run" if subject.kind == "agent" or what == "calls" else "call"
        summary = (
            f"takes {_number(new)} {what.replace('_', ' ')} per {unit}, "
            f"{'up' if shift.rose else 'down'} from {_number(old)} ({low:.2f} to {high:.2f} times)"
        )
    if shift.rose and not shift.regression and what != USE:
        summary += ", which a different mix of tasks may explain"
    advice = advice_for(what, SIGNALS[what].category) if what in SIGNALS else _ADVICE[what]
    if what == USE and 0 in (old, new):
        what = "appeared" if shift.rose else "vanished"
    return Change(
        what,
        subject.agent,
        subject.operator,
        shift.regression,
        round(old, 4),
        round(new, 4),
        summary + example,
        [run.trace_id for run in examples],
        (round(low, 4), round(high, 4)),
        advice if shift.regression else None,
        _time(conversations[shift.after.conversations[0]][0]) if dated else None,
    )


def describe_rename(rename: Rename, dated: bool) -> Change:
    old, new = rename.old, rename.new
    return Change(
        "renamed",
        new.agent,
        new.operator,
        regression=False,
        before=len(rename.old_runs),
        after=len(rename.new_runs),
        summary=f"was renamed from: {old.operator or old.agent}",
        trace_ids=[run.trace_id for run in rename.new_runs[:_EXAMPLES]],
        began=_time(rename.new_runs[0]) if dated else None,
    )


def describe_mix(tasks: Tasks, after: Mask, conversations: list[Conversation]) -> list[Change]:
    if tasks.mix_z < _MIX_Z:
        return []
    likeness, known = tasks.likeness, ~np.isnan(tasks.likeness)
    old, new = (float((likeness[known & side] > 0).mean()) for side in (~after, after))
    if new - old < _MIX_DIFFERENCE:
        return []
    summary = (
        f"have another mix of tasks. Those like the examples are {_percent(new)} of "
        f"conversations, up from {_percent(old)}"
    )
    typical = np.argsort(-np.where(known & after, likeness, -np.inf), kind="stable")[:_EXAMPLES]
    examples = [conversations[index][0].trace_id for index in typical]
    return [Change("task_mix", None, None, False, round(old, 4), round(new, 4), summary, examples)]


def _examples(shift: Shift, conversations: list[Conversation]) -> list[RunSummary]:
    """From the window in which the measure is higher, one run of each of the clearest."""
    series = shift.after if shift.rose else shift.before
    means = series.totals / series.counts
    best = np.argsort(-means, kind="stable")[:_EXAMPLES]
    chosen = series.conversations[best[means[best] > 0] if series.measure.is_rate else best]
    return [max(conversations[i], key=lambda run: _shows(run, series.measure)) for i in chosen]


def _shows(run: RunSummary, measure: Measure) -> float:
    """How well a turn shows what its conversation was chosen for."""
    what, activity = measure.what, run.activities.get(measure.subject)
    if activity is None:
        return -1
    if what in (FAILED, FLAGGED):
        return run.success is False if what == FAILED else run.flagged
    if what in SIGNALS:
        return activity.signals[what]
    return sum(getattr(call, what, 1) or 0 for call in activity.calls)


def _reason(run: RunSummary, measure: Measure) -> str | None:
    return run.activities.get(measure.subject, Activity()).reasons.get(measure.what)


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 or 0.995 < share < 1 else f"{share:.0%}"


def _number(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"


def _time(run: RunSummary) -> str | None:
    if run.start_ns < UNTIMED_NS:
        return None
    moment = datetime.fromtimestamp(run.start_ns // 10**9, UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
