"""Find the faults among unlabelled runs, which would lift the thresholds over their own kind.

A run that is set aside wrongly adds to the false alarms. So beyond the plain faults, anomalous
runs go only in proportion to the plain ones, which show how many faults the runs hold.
"""

from collections.abc import Sequence
from math import ceil, inf, log

import numpy as np

from otel_attribution.scoring.families import alarm_terms, novelty
from otel_attribution.scoring.manifest import Calibration
from otel_attribution.scoring.residuals import NEW_TOOL, NEW_TURN, VAE
from otel_attribution.scoring.surprise import Reals, Tails
from otel_attribution.scoring.vae_inputs import MEASURES
from otel_attribution.training.calibration import Filter, fit_tails
from otel_attribution.training.cross_validation import OutOfFoldExample
from otel_attribution.training.examples import Example, hard_evidence
from otel_attribution.training.incidents import foreign_tool_runs

# Unreported errors are faults if they are this rare, and normal for the app otherwise.
_MAX_UNREPORTED_SHARE = 0.01
_USUAL_FAULT_SHARE = 0.01
_MAX_OUTLIER_SHARE = 0.1
# If more runs than this take a turn that no other took, new paths are normal, and only cost tells.
_MAX_NEW_TURN_SHARE = 0.05
# A run is a plain outlier if healthy runs would give one as anomalous in 1 of 20 training sets.
_OUTLIER_ODDS = 20
_SUBTLE_PER_PLAIN = 2
# Plain or subtle, it must have a step this far beyond the surprise that the other runs support.
_MARGIN = 1.0
# An incident has one cause, so its runs tell nothing of how many other faults there are.
_INCIDENTS = {NEW_TOOL.name, *MEASURES}


def set_aside_faults(examples: Sequence[Example], calibration: Calibration) -> None:
    unlabelled = [e for e in examples if e.success is None and not e.synthetic]
    faults = {
        place: signal.name
        for place, example in enumerate(unlabelled)
        for signal, _ in example.prepared.evidence
        if signal.kind == "unreported_error"
    }
    if len(faults) > _MAX_UNREPORTED_SHARE * len(unlabelled):
        faults = {}
    foreign = set(map(id, foreign_tool_runs(examples)))
    for place, example in enumerate(unlabelled):
        if example.has_hard_evidence:
            faults[place] = hard_evidence(example, calibration)[0][0].name
        elif id(example) in foreign:
            faults[place] = NEW_TOOL.name
    if len(faults) < len(unlabelled):
        for place, name in faults.items():
            unlabelled[place].set_aside = name


def set_aside_outliers(
    held_out: Sequence[OutOfFoldExample], examples: Sequence[Example], uses: Filter
) -> None:
    """`held_out` holds each real example once."""
    healthy = [each for each in held_out if each.example.healthy]
    unlabelled = [each for each in healthy if each.example.success is None]
    if not (limit := int(_MAX_OUTLIER_SHARE * len(unlabelled))):
        return
    new_turns = sum((each.features.column(NEW_TURN.name) > 0).any() for each in unlabelled)
    if new_turns > _MAX_NEW_TURN_SHARE * len(unlabelled):
        uses = set(filter(uses, MEASURES)).__contains__
    # Without its own fold, since an outlier stretches the tails that it is part of.
    scored: list[tuple[bool, float, OutOfFoldExample]] = []
    for fold in sorted({each.fold for each in unlabelled}):
        own = [each for each in unlabelled if each.fold == fold]
        novelties, _, is_plain = _compare(own, [h for h in healthy if h.fold != fold] or own, uses)
        scored += zip(is_plain, novelties.tolist(), own, strict=True)
    scored.sort(key=lambda found: found[:2], reverse=True)
    most_anomalous, plain = [each for *_, each in scored[:limit]], sum(found[0] for found in scored)
    others = [example for example in examples if example.set_aside not in _INCIDENTS]
    certain = sum(bool(e.set_aside) or e.prepared.parsed.run.crashed for e in others)
    certain -= ceil(_USUAL_FAULT_SHARE * len(unlabelled))  # Any app has a few.
    # Faults of one kind hide each other, so the suspects are measured against the rest alone.
    suspects: list[OutOfFoldExample] = []
    while len(suspects) < (
        count := min(limit, plain + _SUBTLE_PER_PLAIN * max(plain + certain, 0))
    ):
        suspects = most_anomalous[:count]
        ids = set(map(id, suspects))
        _, beyond, is_plain = _compare(suspects, [h for h in healthy if id(h) not in ids], uses)
        plain = sum(is_plain)
        for each, name in zip(suspects, beyond, strict=True):
            each.example.set_aside = name


def _compare(
    suspects: Sequence[OutOfFoldExample], others: Sequence[OutOfFoldExample], uses: Filter
) -> tuple[Reals, list[str], list[bool]]:
    """Each suspect's novelty, the feature that is beyond the others, and whether it is plain."""
    table, tails = others[0].features.table, {}
    for familiarity in {each.features.familiarity for each in suspects}:
        alike = [each for each in others if each.features.familiarity == familiarity]
        tails[familiarity] = Tails(fit_tails(alike or others, uses), table.columns)
    surprises = [tails[s.features.familiarity].surprises(s.features.values) for s in suspects]
    novelties = np.array(
        [novelty(alarm_terms(s, table, table.total_share, inf)) for s in surprises]
    )
    names = [each.name for each in table.alarms if each is not VAE]
    limit = log(sum(len(each.features.values) for each in others)) + _MARGIN
    peaks = [each[:, [table.columns[name] for name in names]].max(axis=0) for each in surprises]
    beyond = [names[peak.argmax()] if peak.max() > limit else "" for peak in peaks]
    # A run that would itself stay is no reason for others to go. Nor is a new path, which healthy
    # runs take now and then, however regular the app.
    is_plain = [
        bool(name and table.features[name].family != "path")
        and value > log(_OUTLIER_ODDS * len(others))
        for name, value in zip(beyond, novelties.tolist(), strict=True)
    ]
    return novelties, beyond, is_plain
