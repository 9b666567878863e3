"""The layers that say what a run did: its state, decisions, operations and memory."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import JsonValue

from otel_attribution._internal.redaction import redact
from otel_attribution.episodes.privacy import TextFilter, name, optional_name
from otel_attribution.ingest.values import as_list, as_number, as_object, as_text
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.episode import (
    Decision,
    Execution,
    MemoryEntry,
    MemoryState,
    SystemState,
)
from otel_attribution.schemas.span import Attributes
from otel_attribution.schemas.steps import Run, Step, StepKind
from otel_attribution.scoring.redacted_run import feature_text
from otel_attribution.scoring.vae_inputs import REPLY

_EMPTY_RESULTS = ("", "[]", "{}", "null", "None")


def system_state(run: Run) -> SystemState:
    policy: dict[str, Any] = {}
    for _, event in _events(run, names.POLICY_EVENT):
        policy |= event
    models = Counter(step.model for step in run.steps if step.model)
    tools = {name(tool) for step in run.steps for tool in step.tools_offered}
    return SystemState(
        model=name(models.most_common(1)[0][0]) if models else None,
        routing_policy_version=optional_name(policy.get("routing")),
        bandit_weights_snapshot=_numbers_by_option(policy, "weights"),
        active_strategy=optional_name(policy.get("strategy")),
        memory_policy_version=optional_name(policy.get("memory")),
        toolset_available=sorted(tools) or None,
        context_window_snapshot=None,
        service=optional_name(run.service),
        service_version=optional_name(run.service_version),
    )


def decision_trace(run: Run, filter_text: TextFilter) -> list[Decision]:
    recorded = [
        Decision(
            step=number,
            decision_type=optional_name(event.get("type")) or "strategy_choice",
            options_considered=_options(event) or None,
            selected=optional_name(event.get("selected")),
            probabilities=_numbers_by_option(event, "probabilities"),
            context_features=_context(event, filter_text),
        )
        for number, event in _events(run, names.DECISION_EVENT)
    ]
    return sorted([*recorded, *_inferred_decisions(run)], key=lambda decision: decision.step)


def execution_trace(run: Run, filter_text: TextFilter) -> list[Execution]:
    return [
        Execution(
            step=number,
            action=name(step.operator),
            input=filter_text(step.input),
            output=filter_text(step.output),
            latency=_seconds(step),
            error=(filter_text(step.error_message) or str(step.error)) if step.failed else None,
            span_id=step.span_id,
            parent_step=step.parent + 1 or None,
            kind=step.kind.value,
            agent=name(step.agent),
            input_tokens=step.input_tokens,
            output_tokens=step.output_tokens,
        )
        for number, step in enumerate(run.steps, 1)
    ]


def memory_state(run: Run, filter_text: TextFilter) -> MemoryState:
    """A list is null if nothing was recorded about it, and empty if a retrieval found nothing."""
    entries: dict[str, list[MemoryEntry | str]] = {}

    def add(operation: str, step: int, source: object, key: object, score: object = None) -> None:
        entry = MemoryEntry(
            step=step,
            source=optional_name(source),
            id=filter_text(key),  # Often a path, an address or the query itself.
            score=as_number(score),
        )
        entries.setdefault(operation, []).append(entry)

    for number, step in enumerate(run.steps, 1):
        if step.kind is StepKind.RETRIEVAL and (found := _document_ids(step)) is not None:
            entries.setdefault("retrieved", [])
            for key in found:
                add("retrieved", number, step.operator, key)
    for number, event in _events(run, names.MEMORY_EVENT):
        operation = str(event.get("operation"))
        add(operation, number, event.get("store"), event.get("key"), event.get("score"))
    return MemoryState(
        retrieved_memories=entries.get("retrieved"),
        memory_embedding_snapshot=None,
        memory_updates_applied=entries.get("updated"),
        memory_conflicts=entries.get("conflict"),
        recency_bias_indicators={"retrieval_skipped": True} if "skipped" in entries else None,
    )


def _document_ids(step: Step) -> tuple[str | None, ...] | None:
    """A retrieval's documents; one without an id if only its text was recorded."""
    if step.documents or step.failed:
        return step.documents
    if step.output is None:
        return None
    return () if step.output.strip() in _EMPTY_RESULTS else (None,)


def _inferred_decisions(run: Run) -> Iterator[Decision]:
    """Each agent's first model and every change of it, and each choice of a tool or of none."""
    models: dict[str, str] = {}
    asking = {step.agent for step in run.steps if step.tool_calls}
    for number, step in enumerate(run.steps, 1):
        if step.model and models.get(step.agent) != step.model:
            models[step.agent] = step.model
            yield _decision(number, "model_choice", step.model)
        for call in step.tool_calls:
            yield _decision(number, "tool_choice", call.name, step.tools_offered)
        if step.tools_offered and step.finish_reason == "stop":
            yield _decision(number, "tool_choice", REPLY, step.tools_offered)
        # With content capture off, only the tool's own span shows the choice.
        if step.kind is StepKind.TOOL and step.agent not in asking:
            yield _decision(number, "tool_choice", step.operator)


def _decision(number: int, kind: str, selected: str, options: tuple[str, ...] = ()) -> Decision:
    return Decision(
        step=number,
        decision_type=kind,
        options_considered=list(map(name, options)) or None,
        selected=name(selected),
        probabilities=None,
        context_features=None,
    )


def _seconds(step: Step) -> float | None:
    # Chat logs have no times: their steps start and end at once.
    if step.end_ns is None or step.end_ns == step.start_ns:
        return None
    return round((step.end_ns - step.start_ns) / 1e9, 6)


def _events(run: Run, event_name: str) -> Iterator[tuple[int, Attributes]]:
    """The app's events of one kind, with their steps. Files may hold anything in them."""
    numbers = {step.span_id: number for number, step in enumerate(run.steps, 1)}
    for span_id, event in run.events:
        if event.name == event_name:
            yield numbers.get(span_id, 1), event.attributes


def _options(event: Mapping[str, Any]) -> list[str]:
    return [optional_name(option) or "" for option in as_list(event.get("options"))]


def _numbers_by_option(event: Mapping[str, Any], key: str) -> dict[str, float] | None:
    options, numbers = _options(event), map(as_number, as_list(event.get(key)))
    pairs = zip(options, numbers, strict=False)
    return {option: number for option, number in pairs if number is not None} or None


def _context(event: Attributes, filter_text: TextFilter) -> dict[str, JsonValue] | None:
    return {
        name(key.removeprefix(names.CONTEXT_PREFIX)): _feature(key, value, filter_text)
        for key, value in event.items()
        if key.startswith(names.CONTEXT_PREFIX)
    } or None


def _feature(key: str, value: object, filter_text: TextFilter) -> JsonValue:
    """It is redacted beside its name. A number needs no opt-in, unless it is a secret."""
    if isinstance(value, bool):
        return value
    text = feature_text(key, value)
    filtered = filter_text(text)
    kept = next(iter(as_object(filtered or redact(text)).values()), None)
    if isinstance(value, int | float) and not isinstance(kept, str):
        return value if isinstance(value, int) else as_number(value)
    return as_text(kept) if filtered else None
