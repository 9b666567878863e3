"""Signals about values and tools that have no source in the run."""

from collections.abc import Iterator

from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.signals.errors import error_category
from otel_attribution.scoring.signals.outcomes import (
    SURE_ADMISSION,
    admits_failure,
    found_nothing,
    is_about,
    reads,
)
from otel_attribution.scoring.text.amounts import (
    date_parts,
    distinctive_values,
    has_amount,
    is_id,
    quantities,
)
from otel_attribution.scoring.text.provenance import word_provenance
from otel_attribution.scoring.text.words import split_words, values_in

# Shorter numbers are mostly limits, hours and list marks, which a model may well choose.
_ID_LENGTH = 3
_MANY_VALUES = 3
_MOST_TURNS = 32  # Each is compared with all that came before it.


@signal(
    "Tool-related",
    alarm_share=1.0,
    ranker_prior=0.5,
    advice="Have the agent look up or ask for each id and number before it uses one.",
)
def invented_argument(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A number or id among the arguments that is in neither the task nor any earlier step."""
    for index, arguments, _ in parsed.ungrounded:
        if arguments and any(len(value) >= _ID_LENGTH for value in values_in(arguments)):
            reason = f"passed {_tool(parsed.steps[index])} a value that appears in no earlier step"
            yield StepEvidence(index, 1.0, reason)


@signal(
    "Tool-related",
    is_symptom=False,
    advice="List the values that the tool accepts in its schema or description.",
)  # Choosing a search term is no hallucination.
def improvised_argument(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The same for words, except in an answer or a brief to another agent, which are prose."""
    steps = parsed.steps
    delegates = {step.operator for step, leaf in zip(steps, parsed.leaves, strict=True) if not leaf}
    for index, arguments, _ in parsed.ungrounded:
        words, tool = sum(map(str.isalpha, arguments)), _tool(steps[index])
        if words and index != parsed.answer and tool not in delegates:
            reason = f"passed {tool} words that appear in no earlier step"
            yield StepEvidence(index, words / len(parsed.texts[index].arguments), reason)


@signal(
    "Language-only",
    alarm_share=0.1,
    ranker_prior=0.5,
    advice="Have the agent take its numbers from tools, and calculate with a tool.",
)
def unsupported_claim(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """Numbers or ids in a reply that are in neither the task nor any earlier step."""
    for index, _, values in parsed.ungrounded:
        if (count := len(values)) and parsed.steps[index].kind is StepKind.LLM:
            reason = f"stated {_count(count)} found in no earlier step"
            yield StepEvidence(index, count / (count + 1), reason)


@signal(
    "Language-only",
    kind="unreported_error",
    hard_weight=23,
    rests_on_absence=True,
    alarm_share=1.0,
    ranker_prior=2.0,
    detector_prior=1.0,
    advice="Have the agent say so when a look-up gives nothing, and answer only from results.",
)
def answer_from_nothing(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A reply states values that only a read which failed or found nothing could have given."""
    steps = parsed.steps
    for turn in parsed.turns[-_MOST_TURNS:] if parsed.run.ended else ():
        # A call that was made again counts as it last turned out.
        last = {(steps[index].operator, steps[index].call_digest): index for index in turn.calls}
        blank = [index for index in last.values() if _gave_nothing(parsed, index)]
        if not blank:
            continue
        # The first reply is that of the agent that made the call. Others only pass it on.
        read = max(blank)
        reply = next((index for index in turn.replies if index > read), None)
        if reply is None or not (values := _unsourced_values(parsed, reply)):
            continue
        # A true "there is none" may well give today's date, or the time.
        plain = date_parts(values, steps[reply].output or "")
        if others := [index for index in last.values() if index not in blank]:
            # Other results may be behind the reply, so it takes more to show that none is.
            values = distinctive_values(values, parsed.texts[reply].said)
            is_invented = len(values) >= _MANY_VALUES or _only_source(
                parsed, read, others, reply, values - plain
            )
        else:
            is_invented = bool(values - plain) or len(plain) >= (2 if steps[read].failed else 4)
        if is_invented and not admits_failure(parsed, reply, SURE_ADMISSION):
            event = "failed" if steps[read].failed else "found nothing"
            reason = (
                f"{steps[read].operator} {event}, yet {steps[reply].agent} answered with "
                f"{_count(len(values))} that no step gave"
            )
            if steps[read].failed:
                yield StepEvidence(read, 1.0, reason, error_category(steps[read]))
            else:
                yield StepEvidence(reply, 1.0, reason, tool=steps[read].operator)


@signal(
    "Tool Selection Errors",
    alarm_share=1.0,
    ranker_prior=1.0,
    advice="Offer the tool, or remove every mention of it from the prompt.",
)
def unoffered_tool(parsed: ParsedRun) -> Iterator[StepEvidence]:
    steps = parsed.steps
    # Some frameworks leave other agents out of the list; what ran must have been on offer.
    ran = {step.operator for step in steps if not step.failed}
    for index in parsed.chats:
        offered, calls = steps[index].tools_offered, steps[index].tool_calls
        if offered and any(call.name not in ran and call.name not in offered for call in calls):
            yield StepEvidence(index, 1.0, "called a tool that was not offered")


def _gave_nothing(parsed: ParsedRun, index: int) -> bool:
    """A failing shell command is no read, and its output often holds the answer."""
    effect = parsed.effect(parsed.steps[index].operator)
    is_read = reads(parsed, index) or not effect.probability
    return (is_read and parsed.steps[index].failed) or found_nothing(parsed, index)


def _only_source(
    parsed: ParsedRun, read: int, others: list[int], reply: int, values: set[str]
) -> bool:
    """Whether the other calls only led up to this read, and cannot be behind these values."""
    steps, tool = parsed.steps, parsed.steps[read].operator
    if not values or any(index > read or steps[index].operator == tool for index in others):
        return False
    if admits_failure(parsed, reply):
        return False
    text = steps[reply].output or ""
    is_calculable = any(has_amount(steps[index].output) for index in others)
    if any(map(is_id, values)) or (values & quantities(text) and not is_calculable):
        return True
    is_direct = len(parsed.reply(reply).sentences) == 1  # A longer reply may show its working.
    return steps[read].failed and is_direct and is_about(tool, split_words(text))


def _unsourced_values(parsed: ParsedRun, reply: int) -> set[str]:
    """Empty, unless every result and message before the reply is recorded whole."""
    steps, history = parsed.steps, parsed.run.history
    if parsed.run.task is None or (history and not history.complete):
        return set()
    if history is None and parsed.run.conversation_id is not None:
        return set()
    for step, leaf in zip(steps[:reply], parsed.leaves, strict=False):
        is_unrecorded = step.output is None and not step.failed
        if leaf and step.kind is not StepKind.LLM and (is_unrecorded or step.clipped):
            return set()
    text = parsed.texts[reply]
    values = values_in(text.said | text.arguments) - parsed.asked
    return word_provenance(values, parsed.texts[: reply + 1]).fresh[reply] if values else values


def _count(values: int) -> str:
    return f"{values} value{'s' if values > 1 else ''}"


def _tool(step: Step) -> str:
    if step.kind is not StepKind.LLM:
        return step.operator
    return step.tool_calls[0].name if len(step.tool_calls) == 1 else "a tool"
