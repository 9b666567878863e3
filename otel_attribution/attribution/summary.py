"""One sentence on what happened at the step that the ranker blames."""

from otel_attribution.attribution.position_features import requested_tools
from otel_attribution.attribution.ranker import Ranking
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.parsed_run import ParsedRun


def summarize(parsed: ParsedRun, ranking: Ranking) -> str:
    if (evidence := ranking.evidence) is None:
        subject = _describe(parsed, ranking.order[0])
        if ranking.is_named:
            return f"feedback names this step, and no signal points at it: {subject}"
        return f"a guess, since no signal explains this run: {subject}"
    if ranking.hard and ranking.hard is not evidence and not ranking.is_named:
        return f"{evidence.reason}; then {ranking.hard.reason}"
    return evidence.reason


def guess_category(step: Step) -> str:
    is_reply = step.kind is StepKind.LLM and not step.tool_calls
    return "Instruction Non-compliance" if is_reply else "Tool Selection Errors"


def _describe(parsed: ParsedRun, index: int) -> str:
    step = parsed.steps[index]
    if step.kind is not StepKind.LLM:
        return f"the {step.kind.value} step {step.operator}"
    tools = requested_tools(parsed)
    writes = {
        caller: tool
        for caller, asked in tools.items()
        for tool in reversed(asked)
        if parsed.effect(tool).kind is ToolKind.WRITE
    }
    if index == min(writes, default=None):
        return f"the model call that asked for the first change, by {writes[index]}"
    if tools[index]:
        return f"the model call that asked for {writes.get(index, tools[index][0])}"
    return "the final answer" if index == parsed.answer else f"a reply by {step.agent}"
