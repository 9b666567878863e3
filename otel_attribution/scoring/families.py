"""Families of evidence. Each has its own threshold, so a heavy tail in one hides no other."""

from collections.abc import Mapping, Sequence
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import RESIDUAL_COLUMNS, FeatureTable
from otel_attribution.scoring.features import Family
from otel_attribution.scoring.muting import is_residual_muted
from otel_attribution.scoring.parsed_run import is_call
from otel_attribution.scoring.residuals import ACTION, COSTS, NEW_TOOL, RESIDUALS, VAE
from otel_attribution.scoring.surprise import Reals, damp

# Surprise below this, about 1 step in 150, is too common to count as evidence.
NOTABLE = 5.0
FLOOR = -20.0
# How far each residual is trusted beyond the healthy runs. Rare branches give the path a heavy
# tail, and one such run would otherwise lift its threshold over all else.
_TRUST = np.array([2.0 if each.kind == "cost" else 0.5 for each in RESIDUALS])
_MIN_COST_EXCESS = log(2.5)
MIN_PEAK = log(2)
# Of the steps this near to the most surprising, the first is named: the others follow from it.
_NEAR = 2.0
_PEAKS: dict[Family, Family] = {"cost": "peak_cost", "time": "peak_time"}


class Alarm(NamedTuple):
    """A family that is past its threshold, and the step and the feature that drove it there."""

    family: Family
    step: int
    signal: str
    reason: str | None = None  # Where the feature's own evidence gives none.


def alarm_terms(
    surprises: Reals,
    table: FeatureTable,
    total_share: float,
    limit: float,
    sizes: Sequence[int] = (),
) -> Reals:
    """Steps by alarms, for one run or for several of these sizes.

    A run's sum is a mean over its steps, so long runs are not flagged more.
    """
    if surprises[:, RESIDUAL_COLUMNS].max() > limit:
        surprises = surprises.copy()
        surprises[:, RESIDUAL_COLUMNS] = damp(surprises[:, RESIDUAL_COLUMNS], limit, _TRUST)
    terms = surprises.take(table.alarm_columns, axis=1) + table.log_shares
    sizes = sizes or [len(surprises)]
    return np.asarray(terms - np.repeat([log(total_share * n) for n in sizes], sizes)[:, None])


def novelty(terms: Reals) -> float:
    return max(float(np.logaddexp.reduce(terms, axis=None)), FLOOR)


def family_scores(
    features: RunFeatures, surprises: Reals, terms: Reals, ceilings: Mapping[str, float]
) -> dict[Family, tuple[float, Alarm]]:
    """Of the families with a notable step. In a very steady app, the rarest run is still normal."""
    table = features.table
    found = _peaks(features, ceilings)
    first_calls = features.column(NEW_TOOL.name)
    if (foreignness := float(np.fmax.reduce(first_calls))) > 0:
        step = int(np.nanargmax(first_calls))
        reason = f"called {_tool(features, step)}, which no healthy run has called"
        found["tool"] = foreignness, Alarm("tool", step, NEW_TOOL.name, reason)
    notable = surprises > NOTABLE
    if not notable.any():
        return found
    notable[:, [table.columns[cost.name] for cost in COSTS]] &= features.excess > _MIN_COST_EXCESS
    if np.isfinite(surprises[:, table.columns[ACTION.name]]).any():
        notable[:, table.columns[VAE.name]] = False  # The sum adds nothing to its parts.
    candidates = np.where(notable.take(table.alarm_columns, axis=1), terms, -inf)
    for family, places in table.families.items():
        own = candidates.take(places, axis=1)
        if (highest := own.max()) > -inf:
            step = int((own.max(axis=1) >= highest - _NEAR).argmax())
            alarm = Alarm(family, step, table.alarms[places[own[step].argmax()]].name)
            found[family] = novelty(terms.take(places, axis=1)), alarm
    return found


def _peaks(
    features: RunFeatures, ceilings: Mapping[str, float]
) -> dict[Family, tuple[float, Alarm]]:
    """An action that is mostly cheap and sometimes not has a heavy tail, which this view lacks."""
    found: dict[Family, tuple[float, Alarm]] = {}
    heights = features.prepared.vae_inputs.usage - [ceilings.get(c.name, inf) for c in COSTS]
    for step, column in np.argwhere(heights > MIN_PEAK).tolist():
        cost, height = COSTS[column], heights.item(step, column)
        is_expected = features.excess[step, column] <= _MIN_COST_EXCESS
        is_muted = is_residual_muted(features.prepared.parsed.run, step, cost.name)
        family = _PEAKS[cost.family]
        if not is_expected and not is_muted:
            what = cost.name.replace("_", " ")
            reason = f"had {exp(height):.1f} times the {what} that 99% of healthy steps stay under"
            highest, first = found.get(family, (height, Alarm(family, step, cost.name, reason)))
            found[family] = max(highest, height), first
    return found


def _tool(features: RunFeatures, index: int) -> str:
    step = features.prepared.parsed.steps[index]
    if is_call(step):
        return step.operator
    # A model can write anything as a name, so only one that was on offer is shown.
    names = {call.name for call in step.tool_calls}
    return names.pop() if len(names) == 1 and names.issubset(step.tools_offered) else "a tool"
