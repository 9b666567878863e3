"""Each step's evidence, with a category and a reason."""

from collections.abc import Sequence
from math import exp, inf

import numpy as np

from otel_attribution.schemas.report import Evidence
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.baseline import NOTABLE
from otel_attribution.scoring.families import Alarm
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import RESIDUAL_COLUMNS
from otel_attribution.scoring.features import Signal, StepEvidence
from otel_attribution.scoring.manifest import Calibration
from otel_attribution.scoring.residuals import COSTS, RESIDUALS, Residual
from otel_attribution.scoring.surprise import Reals
from otel_attribution.scoring.vae_inputs import REPLY

_MIN_TIMES = 1.5


def is_hard(
    signal: Signal, piece: StepEvidence, step: Step, calibration: Calibration | None
) -> bool:
    """Whether the evidence flags a run whatever the thresholds."""
    is_plain = signal.hard_weight > 0 and piece.value == 1
    return is_plain and not (calibration and calibration.excuses(signal, step))


def gather_evidence(
    features: RunFeatures,
    surprises: Reals,
    calibration: Calibration | None,
    alarms: Sequence[Alarm] = (),
) -> list[list[Evidence]]:
    """For each step, its evidence: the hard first, then an alarm's, then the rarest."""
    steps, columns = features.prepared.parsed.steps, features.table.columns
    found: list[list[Evidence]] = [[] for _ in steps]
    for signal, piece in features.prepared.evidence:
        is_in_doubt = signal.rests_on_absence and features.prepared.parsed.run.has_gaps
        hard = not is_in_doubt and is_hard(signal, piece, steps[piece.step], calibration)
        value, category = round(piece.value, 3), piece.category or signal.category
        found[piece.step].append(Evidence(signal.name, value, category, piece.reason, hard))
    for cell in np.flatnonzero(surprises[:, RESIDUAL_COLUMNS] > NOTABLE).tolist():
        index, column = divmod(cell, len(RESIDUALS))
        residual = RESIDUALS[column]
        if residual.reason and (described := _describe(features, index, residual)):
            value = round(1 - NOTABLE / 2 / float(surprises[index, column]), 3)
            found[index].append(Evidence(residual.name, value, *described))
    for alarm in alarms:
        if alarm.reason and all(piece.signal != alarm.signal for piece in found[alarm.step]):
            category = features.table.features[alarm.signal].category
            found[alarm.step].append(Evidence(alarm.signal, 1.0, category, alarm.reason))
    for index, pieces in enumerate(found):
        if len(pieces) > 1:
            row = surprises[index].tolist()
            places = {a.signal: -i for i, a in enumerate(alarms) if a.step == index}
            pieces.sort(key=lambda e: (e.hard, places.get(e.signal, -inf), row[columns[e.signal]]))
            pieces.reverse()  # Of equals the later goes first: it is the more specific signal.
    return found


def _describe(features: RunFeatures, index: int, residual: Residual) -> tuple[str, str] | None:
    """A category and a reason."""
    step, times = features.prepared.parsed.steps[index], 0.0
    if residual.kind == "cost":
        times = exp(min(features.excess[index, COSTS.index(residual)], 30))
        if times < _MIN_TIMES:
            return None
    subject, action = step.operator, f"call {step.operator}"
    if step.kind is StepKind.LLM:
        choice = features.prepared.vae_inputs.actions[index].partition(f"/{step.operator}/")[2]
        choice = next((new for new, old in features.names.tools.items() if old == choice), choice)
        if choice == REPLY and residual.about_choice:
            return "Task Orchestration", f"{step.agent} replied where healthy runs go on working"
        subject, action = "the model call", f"ask for {choice}"
    shown = f"{times:.1f}" if times < 10 else f"{times:.0f}"
    return residual.category, residual.reason.format(times=shown, subject=subject, action=action)
