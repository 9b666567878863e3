"""Describe a blamed step, whether the ranker or a judge chose it."""

import json
from hashlib import sha256

from otel_attribution.attribution.advice import advice_for
from otel_attribution.schemas.report import NO_SIGNAL, RootCause
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.feature_table import kind_of
from otel_attribution.scoring.parsed_run import is_call

_ISSUE_DIGITS = 10


def root_cause(
    step: Step, signal: str, category: str, summary: str, confidence: float, advice: str = ""
) -> RootCause:
    # A guess's category is a guess too, so no advice follows from it.
    advice = advice or advice_for(signal, "" if signal == NO_SIGNAL else category)
    issue = issue_id(signal, step.agent, _tool(step, signal))
    return RootCause(step.span_id, step.agent, category, summary, confidence, signal, advice, issue)


def issue_id(signal: str, agent: str, tool: str) -> str:
    """Users store and search these ids, so the formula never changes."""
    return sha256(json.dumps([signal, agent, tool]).encode()).hexdigest()[:_ISSUE_DIGITS]


def _tool(step: Step, signal: str) -> str:
    """The tool that ran, or the one that a model call asked for. A cost is not that tool's."""
    if is_call(step):
        return step.operator
    asked = {call.name for call in step.tool_calls}
    is_about_it = step.kind is StepKind.LLM and len(asked) == 1 and kind_of(signal) != "cost"
    # A model can make up any name, and each would be an issue of its own.
    is_real = not step.tools_offered or asked.issubset(step.tools_offered)
    return asked.pop() if is_about_it and is_real else ""
