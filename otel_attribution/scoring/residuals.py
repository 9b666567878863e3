"""The step features that compare a run with what a bundle learned from healthy runs."""

from dataclasses import dataclass, field
from functools import partial

from otel_attribution.scoring.features import Family, Feature


@dataclass(frozen=True, eq=False)
class Residual(Feature):
    reason: str = ""  # A template. Without one, the residual is never shown as evidence.
    family: Family = field(default="path", kw_only=True)
    unit: float = 0.7  # The rise that adds 1 to its surprise, before any data.
    is_sparse: bool = False  # 0 on most steps, as a signal is.
    is_ranked: bool = False  # The ranker reads its surprise even where that is not notable.
    about_choice: bool = False  # It is about what the step chose to do, which may be to reply.


_OTHER_PATH = "Check this choice against a healthy run; if it is right, calibrate again."
_cost = partial(Residual, kind="cost", family="cost", alarm_share=1.0)
_choice = partial(Residual, category="Tool Selection Errors", about_choice=True)

# From the VAE, or from the transition counts where the VAE was not trained on the app.
# The first is the sum of the VAE's others, and matters only where the VAE has no others.
VAE = Residual("vae", alarm_share=0.001, ranker_prior=0.3, detector_prior=0.3, is_ranked=True)
NAMES = Residual("names", unit=0.1)
CONTENT = Residual("content", unit=0.1, is_ranked=True)
COSTS = (
    _cost(
        "input_tokens",
        "Context Handling Failures",
        "read {times} times the expected input tokens",
        advice="Find what made the prompt grow, and trim the history or the tool's result.",
    ),
    _cost(
        "output_tokens",
        "Resource Abuse",
        "wrote {times} times the expected output tokens",
        advice="Limit the output tokens, and ask for a shorter reply.",
    ),
    _cost(
        "latency",
        "Timeout Issues",
        "{subject} took {times} times as long as expected",
        advice="Find out why this step was slow, and give it a timeout.",
        family="time",
    ),
)
ACTION = _choice(
    "action",
    reason="healthy runs rarely {action} at this point",
    advice=_OTHER_PATH,
    alarm_share=0.5,
    detector_prior=0.3,
    is_ranked=True,
)
NEW_TURN = _choice(
    "new_turn",
    reason="healthy runs never {action} at this point",
    advice=_OTHER_PATH,
    alarm_share=1.0,
    is_sparse=True,
)
STOP = Residual(
    "stop",
    "Task Orchestration",
    "healthy runs rarely end at this point",
    advice="Say in the prompt what must be done before the agent may finish.",
    alarm_share=1.0,
)

# From the run index.
UNUSUAL_CALL = Residual(
    "unusual_call",
    "Tool Selection Errors",
    "healthy runs of this task rarely {action}",
    advice=_OTHER_PATH,
    alarm_share=0.3,
    is_ranked=True,
)
UNUSUAL_ARGUMENT = Residual(
    "unusual_argument",
    "Tool-related",
    "healthy runs of this task give {subject} other values",
    advice="Check these arguments against the task, and describe them better in the tool.",
    is_ranked=True,
)
MISSING_CALL = Residual(
    "missing_call",
    "Task Orchestration",
    "skipped a call that healthy runs of this task make",
    advice="Name the required call in the prompt, or enforce it in code.",
    alarm_share=0.3,
    unit=0.1,
)

# From the known names. Its value is compared with its threshold as it is.
NEW_TOOL = Residual(
    "new_tool",
    "Tool Selection Errors",
    advice="Check that the agent may use this tool; if it may, calibrate again.",
    family="tool",
    is_sparse=True,
)
# From the detector. It has no values, and names the evidence of an alarm.
LIKE_FAILURES = Residual(
    "like_failures",
    "Goal Deviation",
    advice="Compare this step with the same step in runs that were reported as failed.",
    family="outcome",
)

INDEX_RESIDUALS = (UNUSUAL_CALL, UNUSUAL_ARGUMENT, MISSING_CALL)
PATH_RESIDUALS = (VAE, NAMES, CONTENT, ACTION, NEW_TURN, STOP, *INDEX_RESIDUALS)
RESIDUALS = (*PATH_RESIDUALS, *COSTS, NEW_TOOL, LIKE_FAILURES)
