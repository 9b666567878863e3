"""What the rest of a flagged run adds to one piece of evidence. Nothing here quotes a run."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from otel_attribution.attribution.advice import advice_for
from otel_attribution.classifiers.results import ResultKind
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.ingest.text import ELISION
from otel_attribution.ingest.values import parsed as parse_json
from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.error_categories import NOT_FOUND, known_category
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.signals.endings import (
    call_as_text,
    empty_reply,
    step_limit,
    unfinished_work,
    unmade_call,
)
from otel_attribution.scoring.signals.errors import (
    crash,
    error,
    error_category,
    is_last_refusal,
    unresolved_error,
)
from otel_attribution.scoring.signals.loops import SHORTEST_PASSAGE, call_outcome
from otel_attribution.scoring.signals.outcomes import admits_failure
from otel_attribution.scoring.signals.repetition import repeat
from otel_attribution.scoring.signals.requests import (
    failed_requests,
    failing_request,
    malformed_request,
)

_UNCLOSED = "Check the token limit and stop sequences, and show the model a complete call."
_REFUSED = "Read this error: make it say what to change, and have the agent stop resending."
_UNKNOWN_NAME = "Have the agent look up names and ids before it uses them, rather than guess."
_NO_NEWS = "Tell the agent to try another way, or to answer, when a call brings nothing new."
_NOTHING = "Check the query and the data, and tell the agent what to do with no result."
_WITHHELD = "Check whether a filter, guardrail or proxy replaces the tools' results."
_UNUSABLE = "Check what this tool returns: the agent could not use it, and asked again."
_REWRITTEN = "Make the write's result say plainly that it is done, and refuse a repeat of it."
_HANDED_OVER = "Make a handoff end this agent's turn, and give the agents a condition for stopping."
_LAST_WORD = "Let the agent read this error and reply, and have it check what the call needs first."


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
    if kind is ToolKind.END and not step.failed:
        count = sum(steps[i].operator == step.operator for i in parsed.calls)
        return Details((f"it was called {count} times in all",), _HANDED_OVER)
    if outcome is None:
        return Details()
    alike = [i for i in parsed.calls if call_outcome(parsed, i) == outcome]
    own = [i for i in alike if steps[i].operator == step.operator]
    if step.failed:
        return _failing_loop(parsed, step, own)
    is_empty = (result := parsed.results.get(index)) and result.kind is ResultKind.EMPTY
    what = "nothing" if is_empty else "the same result"
    clauses = [f"it returned {what} {len(own)} times in all"]
    others = sorted({steps[i].operator for i in alike} - {step.operator})
    is_at_limit = any(step_limit.detect(parsed))
    is_answered = not is_at_limit and parsed.answer is not None and parsed.answer > own[-1]
    has_given_up = is_answered and admits_failure(parsed, parsed.answer or 0)
    if kind is ToolKind.WRITE:
        advice = _REWRITTEN
    elif is_empty:
        advice = _NOTHING
    elif others and len(outcome) >= SHORTEST_PASSAGE:
        clauses.append(f"{others[0]} returned that text too, so results may have been withheld")
        return Details(tuple(clauses), _WITHHELD)
    else:
        advice = _UNUSABLE if has_given_up else ""
    if is_at_limit:
        clauses.append("the agent then ran out of steps")
    elif has_given_up:
        clauses.append("the agent then seems to have given up")
    elif is_answered and parsed.calls[-1] > own[-1]:
        clauses.append("the run then went on and answered, so the repeats may only be waste")
    elif is_answered:
        clauses.append("the agent then replied without trying another call")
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
        return Details((f"{total} ({category})",), advice_for(error.name, category), category)
    return Details((total,), _REFUSED, error_category(step))


def _request(parsed: ParsedRun, index: int) -> Details:
    failed = [parsed.steps[each.failed] for each in failed_requests(parsed) if each.caller == index]
    if any(map(_is_unclosed, failed)):
        clause = "the arguments left a bracket or quote open, as if cut off"
        return Details((clause,), _UNCLOSED, "Formatting Errors")
    is_missing = any(known_category(step) == NOT_FOUND for step in failed)
    return Details(advice=_UNKNOWN_NAME if is_missing else "")


def _crash(parsed: ParsedRun, index: int) -> Details:
    return Details(advice=_LAST_WORD if is_last_refusal(parsed, index) else "")


def _ending(parsed: ParsedRun, index: int) -> Details:
    """A run that ends badly often went wrong earlier."""
    step = parsed.steps[index]
    if step.failed:
        return Details(advice=advice_for(error.name, error_category(step)))
    # Where a tool ran next, the framework parsed the text.
    replies = (i for i in parsed.replies if i < index and i not in parsed.callers)
    if count := sum(unmade_call(parsed, i) is not None for i in replies):
        written = "1 reply" if count == 1 else f"{count} replies"
        clause = f"earlier, {written} held a tool call written as text, which did not run"
        return Details((clause,), call_as_text.advice)
    if first := next((e for e in unresolved_error.detect(parsed) if e.step < index), None):
        advice = "Start with the earlier error, and tell the agent what to do when that call fails."
        return Details((f"earlier, {first.reason}",), advice)
    return Details()


def _stopped(parsed: ParsedRun, index: int) -> Details:
    found, calls = _ending(parsed, index), [parsed.steps[i] for i in parsed.turns[-1].calls]
    if found != Details() or not calls:
        return found
    if failed := sum(call.failed for call in calls):
        return Details((f"{failed} of its {len(calls)} calls had failed",))
    outcomes = [call_outcome(parsed, i) for i in parsed.turns[-1].calls]
    if None in outcomes:
        return found
    if stale := len(outcomes) - len(set(filter(None, outcomes))):
        return Details((f"{stale} of its {len(calls)} calls had brought nothing new",), _NO_NEWS)
    return Details(("each call had a new result, so it may just need more steps",))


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
    crash.name: _crash,
    repeat.name: _loop,
    failing_request.name: _request,
    malformed_request.name: _request,
    empty_reply.name: _ending,
    unfinished_work.name: _stopped,
    step_limit.name: _stopped,
}
