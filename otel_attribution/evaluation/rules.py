"""Simple rules that a model has to beat to be worth running."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from otel_attribution.schemas.steps import ErrorKind, Run, Step, StepKind

# Bounds the work of `nearest_success`; the commonest patterns are kept.
MAX_PATTERNS = 200

ToolCounts = frozenset[tuple[str, int]]

# Each is a sort key that puts the most suspect step first; ties stay in start order. It is given
# a step, its position, and the agents that hand work to others.
_LOCATING: dict[str, Callable[[Step, int, set[str]], float]] = {
    "first worker call": lambda step, _, orchestrators: (
        step.kind is not StepKind.LLM or step.agent in orchestrators
    ),
    "second step": lambda _, position, __: position == 0,
    "first error": lambda step, *_: not step.failed or step.error is ErrorKind.PROPAGATED,
    "longest output": lambda step, *_: -_output_length(step),
    "last model call": lambda step, position, _: -position if step.kind is StepKind.LLM else 1,
}

# Each scores a trace's steps; a higher score stands for a likelier failure.
SCORING: dict[str, Callable[[list[Step]], float]] = {
    "step count": len,
    "error count": lambda steps: sum(step.failed for step in steps),
    "no tool calls": lambda steps: not tool_counts(steps),
}
# The scoring rules that also flag a trace, when their score is above zero.
FLAGGING = ("error count", "no tool calls")


def rankings(runs: list[Run]) -> dict[str, list[Step]]:
    """A trace's steps in each rule's order. Top steps come last, since they hold all the others."""
    pairs = [(step, run.steps[step.parent]) for run in runs for step in run.steps[1:]]
    orchestrators = {parent.agent for step, parent in pairs if parent.agent != step.agent}
    below = sorted((step for step, _ in pairs), key=lambda step: step.start_ns)
    ranked = {}
    for name, rule in _LOCATING.items():
        keys = [
            (rule(step, position, orchestrators), position) for position, step in enumerate(below)
        ]
        ranked[name] = [below[position] for _, position in sorted(keys)]
        ranked[name] += [run.steps[0] for run in runs]
    return ranked


def tool_counts(steps: list[Step]) -> ToolCounts:
    return frozenset(Counter(s.operator for s in steps if s.kind is StepKind.TOOL).items())


def nearest_success(traces: Sequence[tuple[str | None, ToolCounts, bool]]) -> list[float]:
    """For each (task, tool counts, success), how far its counts are from any other successful
    trace's: of the same task if there is one."""
    everyone = Counter(counts for _, counts, success in traces if success)
    by_task: dict[str | None, Counter[ToolCounts]] = defaultdict(Counter)
    for task, counts, success in traces:
        if success:
            by_task[task][counts] += 1

    def distance(task: str | None, own: ToolCounts, success: bool) -> float:
        def others(seen: Counter[ToolCounts]) -> list[ToolCounts]:
            common = seen.most_common(MAX_PATTERNS)
            return [counts for counts, times in common if times > (success and counts == own)]

        peers = others(by_task[task]) or others(everyone)
        return min((_apart(own, peer) for peer in peers), default=0)

    distances = {trace: distance(*trace) for trace in set(traces)}
    return [distances[trace] for trace in traces]


def _apart(one: ToolCounts, other: ToolCounts) -> int:
    first, second = dict(one), dict(other)
    return sum(abs(first.get(name, 0) - second.get(name, 0)) for name in first.keys() | second)


def _output_length(step: Step) -> int:
    if step.kind in (StepKind.AGENT, StepKind.WORKFLOW):
        return 0  # It only repeats a step beneath it.
    return len(step.output or "") + sum(len(call.arguments) for call in step.tool_calls)
