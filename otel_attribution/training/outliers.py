"""Find the faults among unlabelled runs, which would lift the thresholds over their own kind.

A run that is set aside wrongly adds to the false alarms. So beyond the plain faults, odd runs go
only in proportion to the plain ones, which show how unclean the runs are.
"""

from collections.abc import Sequence
from math import log

import numpy as np

from otel_attribution.scoring.baseline import ALARMS, novelty, tails_of
from otel_attribution.scoring.feature_extractor import COLUMNS
from otel_attribution.scoring.surprise import Reals, Tails
from otel_attribution.scoring.vae_inputs import MEASURES
from otel_attribution.training.calibration import Filter, fit_tails
from otel_attribution.training.cross_validation import OutOfFoldExample
from otel_attribution.training.examples import Example, looping_tools

# Swallowed errors are faults if they are this rare, and a habit of the app otherwise.
_MAX_SWALLOWING_SHARE = 0.03
_MAX_OUTLIER_SHARE = 0.1
# If more runs than this take a turn that no other took, odd conduct is usual, and only cost tells.
_MAX_NEW_TURN_SHARE = 0.05
# A run is plainly odd if healthy runs would give one as odd in 1 of 20 training sets.
_OUTLIER_ODDS = 20
_SUBTLE_PER_PLAIN = 2
# Plain or subtle, it must have a step this far beyond what the other runs can vouch for.
_MARGIN = 1.0
_ALARM_COLUMNS = [COLUMNS[name] for name in ALARMS if name != "vae"]


def mark_loops(examples: Sequence[Example], polling: list[str]) -> None:
    for example in examples:
        example.loops = bool(looping_tools(example, polling))
    # If a handful of healthy runs all loop, they are still all there is to calibrate on.
    if all(example.loops for example in examples if example.healthy and not example.synthetic):
        for example in examples:
            example.loops = False


def set_aside_faults(examples: Sequence[Example]) -> None:
    unlabelled = [e for e in examples if e.success is None and not e.synthetic]
    faulty = [example for example in unlabelled if example.loops]
    swallowing = [e for e in unlabelled if "swallowed_error" in dict(e.prepared.evidence)]
    if len(swallowing) <= _MAX_SWALLOWING_SHARE * len(unlabelled):
        faulty += swallowing
    if len(faulty) < len(unlabelled):
        for example in faulty:
            example.set_aside = True


def set_aside_outliers(
    held_out: Sequence[OutOfFoldExample], examples: Sequence[Example], uses: Filter
) -> None:
    """`held_out` has one view of each real example."""
    healthy = [each for each in held_out if each.example.healthy]
    unlabelled = [each for each in healthy if each.example.success is None]
    if not (limit := int(_MAX_OUTLIER_SHARE * len(unlabelled))):
        return
    with_new_turn = sum(
        (each.features.values[:, COLUMNS["new_turn"]] > 0).any() for each in unlabelled
    )
    if with_new_turn > _MAX_NEW_TURN_SHARE * len(unlabelled):
        uses = set(filter(uses, MEASURES)).__contains__
    measured = _surprises(unlabelled, healthy, uses)
    anomaly_scores = np.array(list(map(novelty, measured)))
    most_anomalous = [unlabelled[index] for index in np.argsort(-anomaly_scores)[:limit].tolist()]
    certain = sum(e.set_aside or e.prepared.parsed.run.crashed for e in examples)
    plain = certain + _count_plain(measured, _are_beyond(measured, healthy), len(healthy))
    # Faults of one kind hide each other, so the suspects are measured against the rest alone.
    suspects: list[OutOfFoldExample] = []
    while len(suspects) < (count := min(limit, (1 + _SUBTLE_PER_PLAIN) * plain - certain)):
        suspects = most_anomalous[:count]
        doubted = set(map(id, suspects))
        others = [each for each in healthy if id(each) not in doubted]
        measured = _surprises(suspects, others, uses)
        beyond = _are_beyond(measured, others)
        for each, is_beyond in zip(suspects, beyond, strict=True):
            each.example.set_aside = is_beyond
        plain = certain + _count_plain(measured, beyond, len(others))


def _are_beyond(measured: Sequence[Reals], others: Sequence[OutOfFoldExample]) -> list[bool]:
    horizon = log(sum(len(each.features.values) for each in others))
    return [bool(each[:, _ALARM_COLUMNS].max() > horizon + _MARGIN) for each in measured]


def _count_plain(measured: Sequence[Reals], beyond: Sequence[bool], other_runs: int) -> int:
    """A run that would itself stay is no reason for others to go."""
    pairs = zip(measured, beyond, strict=True)
    limit = log(_OUTLIER_ODDS * other_runs)
    return sum(is_beyond and novelty(each) > limit for each, is_beyond in pairs)


def _surprises(
    held_out: Sequence[OutOfFoldExample], against: Sequence[OutOfFoldExample], uses: Filter
) -> list[Reals]:
    def tails(kind: str) -> Tails:
        alike = [each for each in against if each.features.familiarity == kind]
        return tails_of(fit_tails(alike or against, uses))

    tables = {kind: tails(kind) for kind in {each.features.familiarity for each in held_out}}
    return [tables[each.features.familiarity].surprises(each.features.values) for each in held_out]
