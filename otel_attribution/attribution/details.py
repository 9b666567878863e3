"""What the rest of a flagged run adds to one piece of evidence. Nothing here quotes a run."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from otel_attribution.attribution.advice import advice_for
from otel_attribution.classifiers.results import ResultKind
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.ingest.text import ELISION
from otel_attribution.ingest.values import parsed as parse_json
from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.error_categories import known_category
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.signals.endings import unmade_call
from otel_attribution.scoring.signals.errors import error_category, unresolved_error
from otel_attribution.scoring.signals.loops import SHORTEST_PASSAGE, call_outcome
from otel_attribution.scoring.signals.outcomes import admits_failure
from otel_attribution.scoring.signals.requests import failed_requests

_UNCLOSED = "Check the token limit and stop sequences, and show the model a complete call."
_REFUSED = "Read this error: make it say what to change, and have the agent stop resending."
_NOTHING = "Check the query and the data, and tell the agent what to do with no result."
_WITHHELD = "Check whether a filter, guardrail or proxy replaces the tools' results."
_UNUSABLE = "Check what this tool returns: the agent could not use it, and asked again."
_REWRITTEN = "Make the write's result say plainly that it is done, and refuse a repeat of it."
_IGNORED = "Check that the result reaches the model in a form that it reads, and cap repeats."


class Details(NamedTuple):
    clauses: tuple[str, ...] = ()
    advice: str = ""  # Where it is not the signal's own.
    category: str = ""  # Likewise.


def details(parsed: ParsedRun, index: int, signal: str) -> Details:
    """For the evidence that `signal` gave at a step."""
    describe = _BY_SIGNAL.get(signal)
    return describe(parsed, index) if describe else Details()


def _loop(parsed: ParsedRun, index: int) -> Details:
    steps, step, outcome = parsed.steps, parsed.steps[index], call_outcome(parsed, index)
    kind = parsed.effect(step.operator).kind
    if outcome is None or (kind is ToolKind.END and not step.failed):
        return Details()
    alike = [i for i in parsed.calls if call_outcome(parsed, i) == outcome]
    own = [i for i in alike if steps[i].operator == step.operator]
    if step.failed:
        return _failing_loop(parsed, step, own)
    is_empty = (result := parsed.results.get(index)) and result.kind is ResultKind.EMPTY
    what = "nothing" if is_empty else "the same result"
    clauses = [f"it returned {what} {len(own)} times in all"]
    others = sorted({steps[i].operator for i in alike} - {step.operator})
    is_answered = parsed.answer is not None and parsed.answer > own[-1]
    has_given_up = is_answered and admits_failure(parsed, parsed.answer or 0)
    if kind is ToolKind.WRITE:
        advice = _REWRITTEN
    elif is_empty:
        advice = _NOTHING
    elif others and len(outcome) >= SHORTEST_PASSAGE:
        clauses.append(f"{others[0]} returned that text too, so results may have been withheld")
        return Details(tuple(clauses), _WITHHELD)
    else:
        advice = _UNUSABLE if has_given_up else _IGNORED
    if has_given_up:
        clauses.append("the agent then seems to have given up")
    elif is_answered:
        clauses.append("the run then answered, so the repeats may only be waste")
    elif parsed.run.ended and parsed.chats and steps[parsed.chats[-1]].tool_calls:
        clauses.append("the agent was still calling tools when the run ended")
    return Details(tuple(clauses), advice)


def _failing_loop(parsed: ParsedRun, step: Step, calls: Sequence[int]) -> Details:
    total = f"it gave the same error {len(calls)} times in all"
    if _is_unclosed(step):
        count = sum(_is_unclosed(parsed.steps[i]) for i in calls)
        clause = f"{count} of those calls left a bracket or quote open, as if cut off"
        return Details((total, clause), _UNCLOSED, "Formatting Errors")
    if category := known_category(step):
        return Details((f"{total} ({category})",), advice_for("error", category), category)
    return Details((total,), _REFUSED, error_category(step))


def _request(parsed: ParsedRun, index: int) -> Details:
    failed = (each.failed for each in failed_requests(parsed) if each.caller == index)
    if not any(_is_unclosed(parsed.steps[each]) for each in failed):
        return Details()
    clause = "the arguments left a bracket or quote open, as if cut off"
    return Details((clause,), _UNCLOSED, "Formatting Errors")


def _ending(parsed: ParsedRun, index: int) -> Details:
    """A run that ends badly often went wrong earlier."""
    step = parsed.steps[index]
    if step.failed:
        return Details(advice=advice_for("error", error_category(step)))
    # Where a tool ran next, the framework parsed the text.
    replies = (i for i in parsed.replies if i < index and i not in parsed.callers)
    if count := sum(unmade_call(parsed, i) is not None for i in replies):
        written = "1 reply" if count == 1 else f"{count} replies"
        clause = f"earlier, {written} held a tool call written as text, which did not run"
        return Details((clause,), advice_for("call_as_text", ""))
    if error := next((e for e in unresolved_error.detect(parsed) if e.step < index), None):
        return Details((f"earlier, {error.reason}",))
    return Details()


def _stopped(parsed: ParsedRun, index: int) -> Details:
    found, calls = _ending(parsed, index), [parsed.steps[i] for i in parsed.turns[-1].calls]
    if found != Details() or not calls:
        return found
    if failed := sum(call.failed for call in calls):
        return Details((f"{failed} of its {len(calls)} calls had failed",))
    if len({call.call_digest for call in calls}) == len(calls):
        return Details(("no call had failed or been repeated, so it may just need more steps",))
    return found


def _is_unclosed(step: Step) -> bool:
    """Only arguments that were recorded whole can show it."""
    text = step.input or ""
    data = None if step.clipped or ELISION in text else parse_json(text)
    values = [v for v in data.values() if isinstance(v, str)] if isinstance(data, dict) else []
    return any(
        value.count('"') % 2 or any(value.count(a) > value.count(b) for a, b in ("()", "[]", "{}"))
        for value in values
    )


_BY_SIGNAL: dict[str, Callable[[ParsedRun, int], Details]] = {
    "repeat": _loop,
    "failing_request": _request,
    "malformed_request": _request,
    "empty_reply": _ending,
    "unfinished_work": _stopped,
    "step_limit": _stopped,
}
