"""All that grouping needs of an episode, so that the episode itself need not be kept."""

from dataclasses import dataclass
from math import hypot

import numpy as np

from otel_attribution.schemas.episode import Episode
from otel_attribution.scoring.feature_table import kind_of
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


@dataclass(frozen=True, slots=True)
class Member:
    episode_id: str
    trace_id: str | None
    task: str | None
    mode: str | None
    cause: str | None
    summary: str | None
    place: str | None  # The step at fault, as "tool lookup_order in shipping".
    state: dict[str, str]
    signals: dict[str, float]  # How strongly each one holds in the run.
    embeddings: dict[str, tuple[str, Floats]]  # By view: the encoder's version, and a unit vector.

    @classmethod
    def of(cls, episode: Episode) -> "Member":
        annotation, state = episode.failure_annotation, episode.system_state
        return cls(
            episode.episode_id,
            episode.trace_id,
            episode.task.input,
            annotation.primary_failure_mode or episode.evaluation.failure_mode_label,
            annotation.suspected_cause,
            annotation.human_interpretable_summary,
            _place(episode),
            {field: value for field in STATE_FIELDS if (value := getattr(state, field))},
            _signals(episode),
            _embeddings(episode),
        )


def _place(episode: Episode) -> str | None:
    for step in episode.execution_trace:
        if step.step == episode.failure_annotation.root_cause_step:
            place = f"{step.kind} {step.action}" if step.kind else step.action
            return f"{place} in {step.agent}" if step.agent not in (None, step.action) else place
    return None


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
