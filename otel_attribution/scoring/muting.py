"""Apply a run's rules to what was measured of it."""

from collections.abc import Mapping

import numpy as np

from otel_attribution.schemas.rules import matches
from otel_attribution.schemas.steps import Run, Step
from otel_attribution.scoring.features import Signal, StepEvidence
from otel_attribution.scoring.parsed_run import is_call
from otel_attribution.scoring.residuals import RESIDUALS
from otel_attribution.scoring.text.encoders import Floats


def is_muted(run: Run, signal: Signal, piece: StepEvidence) -> bool:
    step, rules = run.steps[piece.step], run.rules
    tools = [piece.tool] if piece.tool else _tools(step)
    # A poll that keeps failing is still a loop.
    may_be_polling = signal.kind == "repetition" and tools and not step.failed
    if may_be_polling and all(rules.tool_kind(tool) == "poll" for tool in tools):
        return True
    return any(mute.covers(signal.name, step.agent, tools) for mute in rules.mutes)


def mute_residuals(run: Run, values: Floats, columns: Mapping[str, int]) -> None:
    """A muted residual is left with no data."""
    for mute in run.rules.mutes:
        if names := [each.name for each in RESIDUALS if matches(each.name, mute.signals)]:
            muted = [columns[name] for name in names]
            for index, step in enumerate(run.steps):
                if mute.covers(names[0], step.agent, _tools(step)):
                    values[index, muted] = np.nan


def is_residual_muted(run: Run, index: int, name: str) -> bool:
    step = run.steps[index]
    return any(mute.covers(name, step.agent, _tools(step)) for mute in run.rules.mutes)


def _tools(step: Step) -> list[str]:
    """The tool that ran, or those that a model call asked for."""
    return [step.operator] if is_call(step) else [call.name for call in step.tool_calls]
