"""A user's own checks, as signals. They see read-only copies, whose fields are public."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from otel_attribution._internal.errors import SignalError, type_and_place
from otel_attribution._internal.gil import pause
from otel_attribution._internal.text import one_line
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.ingest.values import as_object
from otel_attribution.schemas.report import FEEDBACK_SIGNAL, JUDGE_SIGNAL, NO_SIGNAL
from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.feature_table import feature_table
from otel_attribution.scoring.features import Signal, StepEvidence
from otel_attribution.scoring.parsed_run import ParsedRun, is_call
from otel_attribution.scoring.signals import SIGNALS

_NAME = re.compile(r"[A-Za-z_]\w{0,63}", re.ASCII)
_RESERVED_NAMES = frozenset({NO_SIGNAL, JUDGE_SIGNAL, FEEDBACK_SIGNAL, *feature_table().features})
_REASON_LIMIT = 300
_HARD_WEIGHT = 40.0  # The user knows their app, so this outweighs a built-in signal.


class StepView(NamedTuple):
    position: int
    kind: str
    agent: str
    tool: str | None
    input: str | None
    arguments: Mapping[str, Any]
    output: str | None
    failed: bool
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    seconds: float


@dataclass(frozen=True, slots=True)
class RunView:
    steps: tuple[StepView, ...]
    task: str | None
    answer: StepView | None
    conversation_id: str | None
    earlier_tools: tuple[str, ...]


class _BadResult(Exception):
    pass


Check = Callable[[StepView, RunView], str | bool | None]


def register_signal(
    check: Check,
    *,
    name: str | None = None,
    category: str = "Instruction Non-compliance",
    advice: str = "",
    hard: bool = True,
) -> Callable[[], None]:
    """Add a check of your own to this process. Returns a function that undoes it.

    `check(step, run)` is called for each step of an ended run, off the app's threads. It returns a
    sentence that says what is wrong with the step, or None. If it raises, that is counted and the
    run is scored without it.

    Args:
        check: The function.
        name: The signal's name in reports, metrics and rules. The default is the function's.
        category: One of TRAIL's categories.
        advice: One sentence on what to change. The default is the category's.
        hard: Whether a finding flags its run. If not, it only helps to explain a flagged run.
    """
    _check_signature(check)
    name = getattr(check, "__name__", "") if name is None else name
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a signal; pass a name such as name='big_refund'")
    if name in _RESERVED_NAMES:
        raise ValueError(f"{name} is the name of a built-in signal; pass another as name=")
    if category not in (categories := load_taxonomy().categories):
        raise ValueError(f"{category!r} is not a category; use one of: {', '.join(categories)}")
    # One of the same name is replaced, as when a notebook's cell is run again.
    SIGNALS[name] = signal = Signal(
        name,
        category,
        advice=one_line(advice, _REASON_LIMIT),
        ranker_prior=1.0,
        detect=partial(_detect, name, check),
        hard_weight=_HARD_WEIGHT if hard else 0.0,
    )

    def unregister() -> None:
        if SIGNALS.get(signal.name) is signal:
            del SIGNALS[signal.name]

    return unregister


def _check_signature(check: Check) -> None:
    usage = "register_signal takes a plain function of a step and its run"
    if not callable(check) or inspect.iscoroutinefunction(check):
        raise TypeError(usage)
    try:
        inspect.signature(check).bind("step", "run")
    except TypeError:
        raise TypeError(usage) from None


def _detect(name: str, check: Check, parsed: ParsedRun) -> list[StepEvidence]:
    # A check may conclude something from a step that is yet to come, or was lost.
    if not parsed.run.ended or parsed.run.has_gaps:
        return []
    run = _run_view(parsed)
    try:
        return list(_findings(name, check, run))
    except _BadResult as error:
        problem = "returned something other than a sentence, a boolean or None"
        raise SignalError(f"the signal {name} {problem}, and was left out") from error
    except (Exception, SystemExit) as error:
        problem = f"raised {type_and_place(error)}"
        raise SignalError(f"the signal {name} {problem}, and was left out") from error


def _findings(name: str, check: Check, run: RunView) -> Iterator[StepEvidence]:
    for step in run.steps:
        pause()
        result: object = check(step, run)
        if isinstance(result, bool | np.bool_):
            result = f"failed the check {name}" if result else None
        if not isinstance(result, str | None):
            raise _BadResult
        if reason := result and one_line(result, _REASON_LIMIT):
            yield StepEvidence(step.position, 1.0, reason)


def _run_view(parsed: ParsedRun) -> RunView:
    run, steps = parsed.run, tuple(map(_step_view, range(len(parsed.steps)), parsed.steps))
    calls = run.history.calls if run.history else []
    return RunView(
        steps,
        task=run.conversation_task,
        answer=None if parsed.answer is None else steps[parsed.answer],
        conversation_id=run.conversation_id,
        earlier_tools=tuple(call.tool for call in calls if call.tool and not call.failed),
    )


def _step_view(position: int, step: Step) -> StepView:
    return StepView(
        position,
        step.kind.value,
        step.agent,
        tool=step.operator if is_call(step) else None,
        input=step.input,
        arguments=as_object(step.input) if is_call(step) else {},
        output=step.output,
        failed=step.failed,
        model=step.model,
        input_tokens=step.input_tokens,
        output_tokens=step.output_tokens,
        seconds=((step.end_ns or step.start_ns) - step.start_ns) / 1e9,
    )
