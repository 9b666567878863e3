"""What can be said against each step, in words."""

from collections.abc import Collection
from math import exp

import numpy as np

from otel_attribution.schemas.report import Evidence
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.baseline import NOTABLE
from otel_attribution.scoring.feature_extractor import COLUMNS, RunFeatures
from otel_attribution.scoring.features import StepEvidence
from otel_attribution.scoring.surprise import Reals
from otel_attribution.scoring.vae_inputs import REPLY

# A residual's category and reason.
_RESIDUALS = {
    "input_tokens": ("Context Handling Failures", "read {times} times the expected input tokens"),
    "output_tokens": ("Resource Abuse", "wrote {times} times the expected output tokens"),
    "latency": ("Timeout Issues", "{subject} took {times} times as long as expected"),
    "action": ("Tool Selection Errors", "healthy runs rarely {action} at this point"),
    "new_turn": ("Tool Selection Errors", "healthy runs never {action} at this point"),
    "stop": ("Task Orchestration", "healthy runs rarely end at this point"),
    "unusual_call": ("Tool Selection Errors", "healthy runs of this task rarely {action}"),
    "unusual_argument": ("Tool-related", "healthy runs of this task give {subject} other values"),
    "missing_call": ("Task Orchestration", "skipped a call that healthy runs of this task make"),
}
_NAMES = list(_RESIDUALS)
_COLUMNS = np.array([COLUMNS[name] for name in _NAMES])
_MIN_TIMES = 1.5


def is_hard(signal: str, piece: StepEvidence, step: Step, polling_tools: Collection[str]) -> bool:
    """Whether a finding flags a run whatever the calibration: a crash, or a loop."""
    if signal == "repeat":
        return piece.value == 1 and step.operator not in polling_tools
    return signal == "crash"


def gather_evidence(
    features: RunFeatures, surprises: Reals, polling_tools: Collection[str]
) -> list[list[Evidence]]:
    """For each step, its evidence: the hard first, then the rarest among healthy runs."""
    steps = features.prepared.parsed.steps
    found: list[list[Evidence]] = [[] for _ in steps]
    for signal, piece in features.prepared.evidence:
        hard = is_hard(signal, piece, steps[piece.step], polling_tools)
        evidence = Evidence(signal, round(piece.value, 3), piece.category, piece.reason, hard)
        found[piece.step].append(evidence)
    for cell in np.flatnonzero(surprises.take(_COLUMNS, axis=1) > NOTABLE).tolist():
        index, column = divmod(cell, len(_NAMES))
        name = _NAMES[column]
        if described := _describe(features, index, name):
            value = round(1 - NOTABLE / 2 / float(surprises[index, COLUMNS[name]]), 3)
            found[index].append(Evidence(name, value, *described))
    for index, pieces in enumerate(found):
        if len(pieces) > 1:
            row = surprises[index].tolist()
            pieces.sort(key=lambda e: (e.hard, row[COLUMNS[e.signal]]))
            pieces.reverse()  # Of equals the later goes first: it is the more particular signal.
    return found


def _describe(features: RunFeatures, index: int, name: str) -> tuple[str, str] | None:
    """A category and a reason."""
    step = features.prepared.parsed.steps[index]
    times = exp(min(features.excess[name][index], 30)) if name in features.excess else None
    if times is not None and times < _MIN_TIMES:
        return None
    subject, action = step.operator, f"call {step.operator}"
    if step.kind is StepKind.LLM:
        choice = features.prepared.vae_inputs.actions[index].removeprefix(f"{step.agent}/")
        choice = choice.removeprefix(f"{step.operator}/")
        if choice == REPLY and name in ("action", "new_turn"):
            return "Task Orchestration", f"{step.agent} replied where healthy runs go on working"
        subject, action = "the model call", f"ask for {choice}"
    digits = 1 if (times or 0) < 10 else 0
    category, reason = _RESIDUALS[name]
    return category, reason.format(times=f"{times or 0:.{digits}f}", subject=subject, action=action)
