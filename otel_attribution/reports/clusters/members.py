"""All that grouping needs of an episode, so that the episode itself need not be kept."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from math import hypot

import numpy as np

from otel_attribution.episodes.root_cause import blamed_step, stored_root_cause
from otel_attribution.schemas.episode import Episode, Execution
from otel_attribution.schemas.report import NO_SIGNAL
from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.feature_table import kind_of
from otel_attribution.scoring.parsed_run import is_call
from otel_attribution.scoring.text.encoders import Floats

VIEWS = ("task_embedding", "trajectory_embedding")
STATE_FIELDS = (
    "service",
    "service_version",
    "model",
    "routing_policy_version",
    "memory_policy_version",
    "active_strategy",
)
# The weight of evidence on a step other than the root cause.
_ELSEWHERE = 0.5
# Outside these, a timestamp is another writer's stand-in for none.
_YEARS = range(1971, 9999)
_EXAMPLES = 3

Counts = dict[str, int]  # The commonest first.


@dataclass(frozen=True, slots=True)
class Member:
    episode_id: str
    trace_id: str | None
    task: str | None
    mode: str | None
    cause: str | None
    summary: str | None
    place: str | None  # The step at fault, as "tool lookup_order in shipping".
    agent: str | None
    tool: str | None  # The one that the step at fault ran, or asked for.
    issue: str | None
    signal: str | None
    advice: str | None
    time: datetime | None
    tokens: int | None
    wasted_tokens: int | None  # Of the step at fault, and of all that started after it.
    state: dict[str, str]
    signals: dict[str, float]  # How strongly each one holds in the run.
    embeddings: dict[str, tuple[str, Floats]]  # By view: the encoder's version, and a unit vector.

    @property
    def is_guess(self) -> bool:
        return self.signal == NO_SIGNAL

    @classmethod
    def of(cls, episode: Episode) -> "Member":
        annotation, state = episode.failure_annotation, episode.system_state
        step, cause = blamed_step(episode), stored_root_cause(episode)
        steps = episode.execution_trace
        tokens, first = _tokens(steps), annotation.root_cause_step
        after = [each for each in steps if first is not None and each.step >= first]
        return cls(
            episode.episode_id,
            episode.trace_id,
            episode.task.input,
            annotation.primary_failure_mode or episode.evaluation.failure_mode_label,
            annotation.suspected_cause,
            annotation.human_interpretable_summary,
            _place(episode),
            step.agent or None if step else None,
            _tool(step) if step else None,
            annotation.issue or (cause.issue if cause else None),
            annotation.signal or (cause.signal if cause else None),
            annotation.advice or (cause.advice if cause else None),
            _time(episode.timestamp),
            tokens,
            None if tokens is None or step is None else _tokens(after) or 0,
            {field: value for field in STATE_FIELDS if (value := getattr(state, field))},
            _signals(episode),
            _embeddings(episode),
        )


def tally(values: Iterable[str | None]) -> Counts:
    return dict(Counter(filter(None, values)).most_common())


def examples(members: Iterable[Member]) -> list[Member]:
    """The first few that have different tasks."""
    by_task: dict[str, Member] = {}
    for member in members:
        by_task.setdefault(member.task or member.episode_id, member)
    return list(by_task.values())[:_EXAMPLES]


def _place(episode: Episode) -> str | None:
    for step in episode.execution_trace:
        if step.step == episode.failure_annotation.root_cause_step:
            place = f"{step.kind} {step.action}" if step.kind else step.action
            return f"{place} in {step.agent}" if step.agent not in (None, step.action) else place
    return None


def _tool(step: Step) -> str | None:
    if is_call(step):
        return step.operator
    asked = {call.name for call in step.tool_calls}
    return asked.pop() if len(asked) == 1 else None


def _time(time: datetime | None) -> datetime | None:
    if time is None or time.year not in _YEARS:
        return None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _tokens(steps: list[Execution]) -> int | None:
    counts = [n for step in steps for n in (step.input_tokens, step.output_tokens) if n is not None]
    return sum(counts) if counts else None


def _signals(episode: Episode) -> dict[str, float]:
    annotation = episode.failure_annotation
    evidence = annotation.evidence or []
    fatal_steps = {item.step for item in evidence if kind_of(item.signal) == "fatal_error"}
    signals: dict[str, float] = {}
    for item in evidence:
        # All crashes set off the same signals, but a rate limit and a bad key need different fixes.
        key = f"{item.signal}/{item.category}" if item.step in fatal_steps else item.signal
        weight = item.strength * (1 if item.step == annotation.root_cause_step else _ELSEWHERE)
        signals[key] = max(signals.get(key, 0.0), weight)
    return signals


def _embeddings(episode: Episode) -> dict[str, tuple[str, Floats]]:
    fields = episode.embedding_fields
    return {
        view: (
            f"{fields.versions.get(view)}/{len(vector)}",
            np.divide(vector, length).astype(np.float32),
        )
        for view in VIEWS
        if (vector := getattr(fields, view)) and (length := hypot(*vector))
    }
