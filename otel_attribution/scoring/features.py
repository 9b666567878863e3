"""How a step feature is declared. It is one number a step, higher when the step is more anomalous.

A declaration holds all that the rest of the package knows about the feature. Bundles and reports
refer to it by name, so a name never changes its meaning.
"""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

from otel_attribution.scoring.parsed_run import ParsedRun

# What a feature says about its step, where the chain or calibration treats that kind apart.
Kind = Literal[
    "fatal_error",  # Its error ended the run, so the run counts as failed.
    "unreported_error",  # The answer passes over its error, and so is downstream of it.
    "after_failed_read",  # It is downstream of the last read.
    "repetition",  # It is downstream of the step that it repeats. Not hard on a polling tool.
    "dead_end",  # The run got no further. A faulty request that led there is blamed instead.
    "cost",  # It was slow or costly, but its result is right, so nothing is downstream of it.
]
# The kinds of evidence that have a threshold each, the plainest first. A peak is high for any
# step of the app, while "cost" and "time" are high for that step's action.
Family = Literal["tool", "cost", "peak_cost", "time", "peak_time", "content", "path", "outcome"]


class StepEvidence(NamedTuple):
    step: int
    value: float  # 0 to 1.
    reason: str  # It may name agents and tools, and never quotes their text.
    category: str | None = None  # Where it is not the signal's own.
    tool: str | None = None  # The tool that it is about, where that is not the step's own.


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    category: str = ""  # A TRAIL leaf.
    _: KW_ONLY
    advice: str = ""  # One fixed sentence on what to change. Without it, the category's is given.
    advises_by_category: bool = False  # Its evidence's category says more, as an error's does.
    kind: Kind | None = None
    family: Family = "content"
    alarm_share: float = 0.0  # Its relative share of false alarms. At 0 it cannot flag a run alone.
    ranker_prior: float = 0.0  # Its weight in finding the root cause, until labels refit it.
    detector_prior: float = 0.0  # Its weight in telling failed runs from healthy ones, likewise.


@dataclass(frozen=True, eq=False, kw_only=True)
class Signal(Feature):
    """A feature that needs only the run itself."""

    detect: Callable[[ParsedRun], Iterable[StepEvidence]]
    # Above 0, a value of 1 is hard evidence, which flags a run without calibration. The weight is
    # added to the ranker's output: 20 outweighs all soft evidence, and the higher takes precedence.
    hard_weight: float = 0.0
    rests_on_absence: bool = False  # If so, it is not hard in a run with gaps.
    is_symptom: bool = True  # An error in its own right, for the chain and the error graph.


def signal(category: str, **fields: Any) -> Callable[..., Signal]:
    """Declare a function as the signal of the same name. `fields` are those of `Signal`."""
    return lambda detect: Signal(detect.__name__, category, detect=detect, **fields)
