"""A failure episode: one failed run, in the eight layers of obversary's structured failure trace.

Field names follow that article; those under "Ours" are additions. Null means that nothing said.
"""

import json
from datetime import datetime
from typing import Any, Final, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

EPISODE_VERSION: Final = 1

Cause = Literal["routing", "memory", "model", "tool", "evaluation", "interaction"]


class _Layer(BaseModel):
    # Other writers' fields survive a round trip.
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class Constraints(_Layer):
    latency_budget: float | None = None
    tool_constraints: list[str] | None = None
    context_limits: int | None = None


class Task(_Layer):
    """What was asked."""

    input: str | None = None
    task_type: str | None = None
    constraints: Constraints | None = None


class SystemState(_Layer):
    """What would change the conclusions if it were swapped."""

    model: str | None = None
    routing_policy_version: str | None = None
    bandit_weights_snapshot: dict[str, float] | None = None
    active_strategy: str | None = None
    memory_policy_version: str | None = None
    toolset_available: list[str] | None = None
    context_window_snapshot: str | None = None
    # Ours.
    service: str | None = None
    service_version: str | None = None


class Decision(_Layer):
    """A choice between branches. `step` is the execution step in which it was made."""

    step: int
    decision_type: str
    options_considered: list[str] | None = None
    selected: str | None = None
    probabilities: dict[str, float] | None = None
    context_features: dict[str, JsonValue] | None = None


class Execution(_Layer):
    """One operation. Steps count from 1, and `latency` is in seconds."""

    step: int
    action: str
    input: JsonValue = None
    output: JsonValue = None
    latency: float | None = None
    error: str | None = None
    # Ours.
    span_id: str | None = None
    parent_step: int | None = None
    kind: str | None = None
    agent: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class MemoryEntry(_Layer):
    """A document or memory that a step touched. `source` is the retriever or store."""

    step: int | None = None
    source: str | None = None
    id: str | None = None
    score: float | None = None


class MemoryState(_Layer):
    """What the run took from memory, wrote to it, or passed over."""

    retrieved_memories: list[MemoryEntry | str] | None = None
    memory_embedding_snapshot: list[float] | None = None
    memory_updates_applied: list[MemoryEntry | str] | None = None
    memory_conflicts: list[MemoryEntry | str] | None = None
    recency_bias_indicators: dict[str, JsonValue] | None = None


class Evaluation(_Layer):
    """What the app, an evaluator or a label said. A crash counts; an anomaly does not."""

    success: bool | None = None
    score: float | None = None
    rubric_scores: dict[str, float] | None = None
    failure_mode_label: str | None = None


class Clue(_Layer):
    """One signal's finding on one step."""

    step: int
    signal: str
    strength: float = Field(ge=0, le=1)
    category: str
    reason: str


class FailureAnnotation(_Layer):
    """What is suspected."""

    primary_failure_mode: str | None = None
    secondary_failure_modes: list[str] | None = None
    suspected_cause: Cause | None = None
    human_interpretable_summary: str | None = None
    confidence: float | None = Field(default=None, ge=0, le=1)
    # Ours.
    root_cause_step: int | None = None
    signal: str | None = None
    advice: str | None = None
    issue: str | None = None
    evidence: list[Clue] | None = None
    source: str | None = None
    model_version: str | None = None


class EmbeddingFields(_Layer):
    """Unit vectors. Two are comparable only if `versions` names the same encoder for both."""

    task_embedding: list[float] | None = None
    trajectory_embedding: list[float] | None = None
    decision_embedding: list[float] | None = None
    failure_embedding: list[float] | None = None
    memory_embedding: list[float] | None = None
    # Ours.
    versions: dict[str, str] = {}


class Episode(_Layer):
    """One failed or anomalous run: one line of an episode file."""

    version: Literal[1] = 1
    episode_id: str
    timestamp: datetime | None = None
    trace_id: str | None = None
    conversation_id: str | None = None
    task: Task
    system_state: SystemState = SystemState()
    decision_trace: list[Decision] = []
    execution_trace: list[Execution] = []
    memory_state: MemoryState = MemoryState()
    evaluation: Evaluation
    failure_annotation: FailureAnnotation = FailureAnnotation()
    embedding_fields: EmbeddingFields = EmbeddingFields()

    def to_dict(self) -> dict[str, Any]:
        """The fields that were given and no others, so that what was read is written unchanged."""
        return self.model_dump(mode="json", exclude_unset=True)

    def to_line(self) -> str:
        # ASCII, so that no reader splits the line at U+2028 or stumbles on half a character.
        return json.dumps(self.to_dict(), separators=(",", ":")) + "\n"
