"""What a comparison could not have shown, so that "no change" is not read as "no harm"."""

from collections.abc import Iterator
from math import exp, sqrt

import numpy as np

from otel_attribution._internal.text import one_line, plural
from otel_attribution.comparison import statistics
from otel_attribution.comparison.measures import CONSTANT, FAILED, USE, Series
from otel_attribution.comparison.statistics import Mask
from otel_attribution.scoring.signals.errors import crash, empty_result

CAPTURE_DIFFERS = (
    "Only one window records prompts and results, so no signal but crashes was compared."
)
_SMALL_SHARE = 0.02  # A rarer fault would not be reported anyway.
_SMALL_RATIO = 1.25
_LISTED_NAMES = 5
_RECORDED = {
    "output_tokens": "token counts",
    CONSTANT: "tool results",
    FAILED: "outcomes",
}


def blind_spots(series: list[Series], after: Mask, z: float) -> Iterator[str]:
    sizes = _sizes(after)
    share = statistics.smallest_new_fault(*sizes, z)
    counted = f"With {sizes[0]:,} and {plural(sizes[1], 'conversation')}"
    if share is None:
        yield f"{counted}, no change could have been seen. Compare at least 20 with 20."
        return
    if share > _SMALL_SHARE:
        yield f"{counted}, a new fault in fewer than {share:.0%} of them could not have been seen."
    compared = [each for each in series if all(_sizes(after[each.conversations]))]
    if (ratio := _smallest_token_ratio(compared, after, z)) > _SMALL_RATIO:
        yield f"Output tokens vary so much that a rise under {ratio:.1f} times may be missed."
    if rare := set(_rare_tools(series, after, z)):
        yield f"Called too rarely to show even a total failure: {_listed(rare)}"
    if new := set(_new_agents(series, after)):
        yield f"Only failures were compared, since these agents are new: {_listed(new)}"
    earlier, later = (
        {each.measure.what for each in series if side[each.conversations].any()}
        for side in (~after, after)
    )
    both = earlier & later
    if empty_result.name in both:  # Results are recorded, though one window's may all be empty.
        both.add(CONSTANT)
    if missing := [name for what, name in _RECORDED.items() if what not in both]:
        yield f"Not compared, since the runs do not record them: {', '.join(missing)}"


def _listed(names: set[str]) -> str:
    shown = ", ".join(one_line(name, 70) for name in sorted(names)[:_LISTED_NAMES])
    return f"{shown} and {len(names) - _LISTED_NAMES} more" if len(names) > _LISTED_NAMES else shown


def _new_agents(series: list[Series], after: Mask) -> Iterator[str]:
    """With their crashes, which may be too few to be a regression."""
    crashes = {each.measure.subject: each for each in series if each.measure.what == crash.name}
    for each in series:
        what, subject = each.measure
        if what == USE and subject.kind == "agent" and not each.totals[~after].any():
            name, own = one_line(subject.agent, 40), crashes.get(subject)
            crashed = own.totals[each.totals[own.conversations] > 0].sum() if own else 0
            runs = plural(int(each.totals.sum()), "run")
            yield f"{name} ({crashed:,.0f} of {runs} crashed)" if crashed else name


def _sizes(after: Mask) -> tuple[int, int]:
    return int((~after).sum()), int(after.sum())


def _smallest_token_ratio(compared: list[Series], after: Mask, z: float) -> float:
    tokens = [each for each in compared if each.measure.what == "output_tokens"]
    if not tokens:
        return 1.0
    series = max(tokens, key=lambda each: len(each.totals))
    later, means = after[series.conversations], series.totals / series.counts
    return exp(z * sqrt(sum(np.var(means[side]) / side.sum() for side in (later, ~later))))


def _rare_tools(series: list[Series], after: Mask, z: float) -> Iterator[str]:
    for each in series:
        what, subject = each.measure
        if what == USE and subject.kind == "tool" and subject.operator:
            sizes = _sizes(after[each.conversations[each.totals > 0]])
            if all(sizes) and statistics.smallest_new_fault(*sizes, z) is None:
                yield subject.operator
