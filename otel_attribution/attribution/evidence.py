"""Each step's evidence, with a category and a reason."""

from collections.abc import Collection
from math import exp

import numpy as np

from otel_attribution.schemas.report import Evidence
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.baseline import NOTABLE
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import RESIDUAL_COLUMNS
from otel_attribution.scoring.features import Signal, StepEvidence
from otel_attribution.scoring.residuals import COSTS, RESIDUALS, Residual
from otel_attribution.scoring.surprise import Reals
from otel_attribution.scoring.vae_inputs import REPLY

_MIN_TIMES = 1.5


def is_hard(signal: Signal, piece: StepEvidence, step: Step, polling: Collection[str]) -> bool:
    """Whether the evidence flags a run whatever the calibration."""
    is_polling = signal.kind == "repetition" and step.operator in polling
    return signal.hard_weight > 0 and piece.value == 1 and not is_polling


def gather_evidence(
    features: RunFeatures, surprises: Reals, polling_tools: Collection[str]
) -> list[list[Evidence]]:
    """For each step, its evidence: the hard first, then the rarest among healthy runs."""
    steps, columns = features.prepared.parsed.steps, features.table.columns
    found: list[list[Evidence]] = [[] for _ in steps]
    for signal, piece in features.prepared.evidence:
        hard = is_hard(signal, piece, steps[piece.step], polling_tools)
        value, category = round(piece.value, 3), piece.category or signal.category
        found[piece.step].append(Evidence(signal.name, value, category, piece.reason, hard))
    for cell in np.flatnonzero(surprises[:, RESIDUAL_COLUMNS] > NOTABLE).tolist():
        index, column = divmod(cell, len(RESIDUALS))
        residual = RESIDUALS[column]
        if residual.reason and (described := _describe(features, index, residual)):
            value = round(1 - NOTABLE / 2 / float(surprises[index, column]), 3)
            found[index].append(Evidence(residual.name, value, *described))
    for index, pieces in enumerate(found):
        if len(pieces) > 1:
            row = surprises[index].tolist()
            pieces.sort(key=lambda e: (e.hard, row[columns[e.signal]]))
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
        name = features.prepared.vae_inputs.actions[index]
        choice = name.removeprefix(f"{step.agent}/{step.operator}/")
        if choice == REPLY and residual.about_choice:
            return "Task Orchestration", f"{step.agent} replied where healthy runs go on working"
        subject, action = "the model call", f"ask for {choice}"
    shown = f"{times:.1f}" if times < 10 else f"{times:.0f}"
    return residual.category, residual.reason.format(times=shown, subject=subject, action=action)
