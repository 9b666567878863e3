"""One sentence on what happened at the step that the ranker blames."""

from typing import NamedTuple

from otel_attribution.attribution.details import details
from otel_attribution.attribution.position_features import requested_tools
from otel_attribution.attribution.ranker import RankerInput, Ranking
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.parsed_run import ParsedRun


class Explanation(NamedTuple):
    summary: str
    category: str
    advice: str = ""  # Where it is not the signal's own.


def explain(run: RankerInput, ranking: Ranking) -> Explanation:
    parsed, cause = run.features.prepared.parsed, ranking.order[0]
    if (evidence := ranking.evidence) is None:
        opening = "a guess, since no signal explains this run"
        if ranking.is_named:
            opening = "feedback names this step, and no signal points at it"
        summary = f"{opening}: {_describe(parsed, cause)}"
        return Explanation(summary, _guess_category(parsed.steps[cause]))
    own = details(parsed, cause, evidence.signal)
    clauses = [evidence.reason, *own.clauses]
    if (hard := ranking.hard) and hard is not evidence and not ranking.is_named:
        index = next(i for i, pieces in enumerate(run.evidence) if any(p is hard for p in pieces))
        clauses += [f"then {hard.reason}", *details(parsed, index, hard.signal).clauses[:1]]
    return Explanation("; ".join(clauses), own.category or evidence.category, own.advice)


def _guess_category(step: Step) -> str:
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
