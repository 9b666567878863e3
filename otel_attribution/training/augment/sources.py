"""Which recorded runs can be replayed, and all that a replay needs of each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from otel_attribution._internal.redaction import redactions
from otel_attribution.analysis import Analyzer
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.steps import Run, Step, StepKind, ToolCall, Trace
from otel_attribution.scoring.feature_table import kind_of
from otel_attribution.scoring.parsed_run import ParsedRun, is_call, parse_run
from otel_attribution.scoring.redacted_run import run_secrets
from otel_attribution.training.augment.answers import Expectation, expect, expect_exactly
from otel_attribution.training.augment.arguments import Context
from otel_attribution.training.augment.recorded_calls import RecordedCall, ReplayedCall, fields_of

# Each turn sends all the earlier ones, so the cost grows with the square of this.
MAX_MODEL_CALLS = 40

SYNTHETIC = "already synthetic"
FAILED = "failed or looks faulty, with no `answer` in the labels"
NO_CONTENT = "its task, model calls or answer were not recorded"
NO_RESULTS = "it asked for tools that have no spans"
TOO_LONG = f"over {MAX_MODEL_CALLS} model calls"
UNCHECKABLE = "nothing to check: no change made, no fact in the answer"


@dataclass(slots=True)
class SourceAgent:
    ancestors: tuple[Step, ...]  # Of its model calls, from the top down.
    instructions: str | None
    tools: dict[str, list[str]] = field(default_factory=dict)  # With their arguments' names.


@dataclass(slots=True)
class SourceRun:
    """Its text is redacted, so neither the model nor the output sees the original."""

    trace_id: str
    parsed: ParsedRun
    task: str
    later_requests: list[str]  # What the user said after each answer but the last.
    agents: dict[str, SourceAgent]
    opening: list[ReplayedCall]  # Calls that the app makes before any model call, as in RAG.
    recordings: list[RecordedCall]
    model_calls: list[Step]
    context: Context
    expectation: Expectation

    @property
    def run(self) -> Run:
        return self.parsed.run

    @property
    def replies_only_to_user(self) -> bool:
        """No agent writes intermediate replies or reports to another."""
        replies = sum(not step.tool_calls for step in self.model_calls)
        return len(self.agents) == 1 and replies <= len(self.later_requests) + 1

    def recorded(self, agent: str, tool: str) -> list[RecordedCall]:
        return [r for r in self.recordings if (r.caller, r.step.operator) == (agent, tool)]


class _Unreplayable(Exception):
    pass


def find_sources(
    traces: Iterable[Trace], labels: Mapping[str, Label], analyzer: Analyzer, skipped: Counter[str]
) -> Iterator[SourceRun]:
    """`skipped` counts the other runs, by reason."""
    for trace in traces:
        label = labels.get(trace.trace_id) or Label(trace_id=trace.trace_id)
        (analysis,) = analyzer.analyze([trace])
        # `train` sets a run with a swallowed error aside, and would take its replays for healthy.
        evidence = ((s.span_id, item.signal) for s in analysis.report.steps for item in s.evidence)
        swallowed = {id_ for id_, signal in evidence if kind_of(signal) == "unreported_error"}
        for run, run_report in zip(trace.runs, analysis.report.runs, strict=True):
            said = (label.success, False if label.root_cause_span_id else None, run.success)
            span_ids = {step.span_id for step in run.steps}
            looks_right = not run_report.anomalous and not swallowed & span_ids
            success = next((each for each in said if each is not None), looks_right)
            # A label is about a trace, so its answer could be any of several runs'.
            answer = label.answer if len(trace.runs) == 1 else None
            try:
                yield _source(trace.trace_id, run, success, answer)
            except _Unreplayable as reason:
                skipped[str(reason)] += 1


def _source(trace_id: str, run: Run, success: bool, answer: str | None) -> SourceRun:
    count = sum(step.kind is StepKind.LLM for step in run.steps)
    for reason, holds in {
        SYNTHETIC: run.synthetic,
        FAILED: not success and answer is None,
        NO_CONTENT: not (run.ended and run.task and count),
        TOO_LONG: count > MAX_MODEL_CALLS,
    }.items():
        if holds:
            raise _Unreplayable(reason)
    run, answer = redacted(run, answer)
    parsed, task = parse_run(run), run.task or ""
    model_calls = [step for step in run.steps if step.kind is StepKind.LLM]
    opening, recordings = _recordings(parsed)
    agents, later = _agents(parsed, recordings), _later_requests(parsed)
    if _lacks_results(model_calls, {step.operator for step in run.steps}):
        raise _Unreplayable(NO_RESULTS)
    final = run.steps[0].output or model_calls[-1].output
    if not final and answer is None:
        raise _Unreplayable(NO_CONTENT)
    instructions = [agent.instructions or "" for agent in agents.values()]
    read = [each.step.output or "" for each in [*opening, *recordings] if not each.is_write]
    context = Context.of("\n".join([task, *later]), "\n".join([*instructions, *read]))
    given = "\n".join([task, *later, *instructions])
    said = "\n".join(step.output or "" for step in model_calls)
    expectation = expect(final or "", said, context.request, given, [*opening, *recordings])
    if answer is not None:
        expectation = expect_exactly(answer, expectation.writes if success else None)
    if expectation.is_empty:
        raise _Unreplayable(UNCHECKABLE)
    first = [ReplayedCall(each, fields_of(each.step.input)) for each in opening]
    return SourceRun(
        trace_id, parsed, task, later, agents, first, recordings, model_calls, context, expectation
    )


def _lacks_results(model_calls: list[Step], operators: set[str]) -> bool:
    """Whether some call neither left a span nor handed over to another agent."""
    return any(
        call.name not in operators
        for step, following in pairwise(model_calls)
        if step.agent == following.agent
        for call in step.tool_calls
    )


def redacted(run: Run, answer: str | None = None) -> tuple[Run, str | None]:
    texts = {run.task, answer}
    for step in run.steps:
        texts |= {step.input, step.output, step.instructions}
        texts |= {call.arguments for call in step.tool_calls}
    safe: dict[str | None, str] = dict(
        redactions(sorted(filter(None, texts)), run_secrets(run)).items()
    )
    safe[""] = ""
    steps = [
        replace(
            step,
            input=safe.get(step.input),
            output=safe.get(step.output),
            instructions=safe.get(step.instructions),
            tool_calls=tuple(ToolCall(call.name, safe[call.arguments]) for call in step.tool_calls),
            tool_results=None,
            error_message=None,
        )
        for step in run.steps
    ]
    return replace(run, steps=steps, task=safe.get(run.task), events=[]), safe.get(answer)


def _ancestors(steps: list[Step], step: Step) -> tuple[Step, ...]:
    found = []
    while step.parent >= 0:
        found.append(step := steps[step.parent])
    return tuple(reversed(found))


def _recordings(parsed: ParsedRun) -> tuple[list[RecordedCall], list[RecordedCall]]:
    """The calls that gave a result: those before the first model call, and those after it."""
    steps, caller = parsed.steps, ""
    found: list[RecordedCall] = []
    for step, is_leaf, caller_index in zip(steps, parsed.leaves, parsed.callers, strict=True):
        if step.kind is StepKind.LLM:
            caller = step.agent
        elif is_call(step) and is_leaf and not step.failed:
            by = caller if caller_index is None else steps[caller_index].agent
            found.append(RecordedCall(step, by, _ancestors(steps, step)))
    return [r for r in found if not r.caller], [r for r in found if r.caller]


def _agents(parsed: ParsedRun, recordings: list[RecordedCall]) -> dict[str, SourceAgent]:
    """An agent's tools are those with a result to play, and those that start another agent."""
    steps = parsed.steps
    leaves = {s.operator for s, leaf in zip(steps, parsed.leaves, strict=True) if leaf}
    agents: dict[str, SourceAgent] = {}
    for step in steps:
        if step.kind is StepKind.LLM:
            if step.agent not in agents:
                agents[step.agent] = SourceAgent(_ancestors(steps, step), step.instructions)
            for call in step.tool_calls:
                if call.name not in leaves:
                    agents[step.agent].tools[call.name] = list(fields_of(call.arguments))
    for each in recordings:
        names = agents[each.caller].tools.setdefault(each.step.operator, [])
        names += [name for name in fields_of(each.step.input) if name not in names]
    return agents


def _later_requests(parsed: ParsedRun) -> list[str]:
    """New text that an agent receives straight after its own reply can only be the user's."""
    said = {step.output for step in parsed.steps} | {parsed.run.task}
    return [
        step.input
        for before, step in pairwise(parsed.steps)
        if before.kind is step.kind is StepKind.LLM
        and before.agent == step.agent
        and not before.tool_calls
        and step.input
        and step.input not in said
    ]
