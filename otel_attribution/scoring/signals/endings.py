"""Signals about a final reply that is no answer, and runs that stop short."""

import re
from collections.abc import Iterator
from itertools import takewhile

from otel_attribution.classifiers.actions import Action
from otel_attribution.classifiers.replies import Reply, SentenceKind, classify_reply
from otel_attribution.classifiers.results import ResultKind, classify_result
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import ErrorKind, StepKind
from otel_attribution.scoring.error_categories import NOT_FOUND, known_category
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.signals.errors import error_category, error_evidence
from otel_attribution.scoring.signals.outcomes import admits_failure
from otel_attribution.scoring.text.words import split_words, values_in
from otel_attribution.scoring.text.written_calls import has_written_result, written_call

# By finish reason: what happened, and its category where that is not the signal's own.
_STOPS = {
    "length": ("was cut off at the token limit", None),
    "content_filter": ("was stopped by a content filter", "Instruction Non-compliance"),
    "error": ("broke off with an error", "Service Errors"),
}
# A call that is allowed no more tokens than this picks a label, and is meant to stop.
_LABEL_TOKENS = 5
_LONGEST_NOTICE = 300
_LONGEST_LIMIT_NOTICE = 500  # With an apology before it, and advice and a link after it.
_POSSIBLE_LIMIT = 0.1
_TOPIC_LENGTH = 5
_ATTEMPTS = 3
_SHOWN_HEAD = 40
_BLANK = re.compile(r"\s*+(?:<think>(?>.*?</think>))?[\s\u200b\ufeff]*", re.DOTALL)
_ERROR_DUMP = re.compile(r"""\s*(?:Traceback \(most|\{\s*["']error["']|<)""")
_STACK_TRACE = re.compile(
    r"[\w.]{0,100}(?:Error|Exception)\b.*\n\s+at \S|(?:\w+\.){1,8}\w+(?:Error|Exception): .*\Z"
)


@signal(
    "Resource Exhaustion",
    hard_weight=18,
    alarm_share=1.0,
    ranker_prior=1.0,
    detector_prior=0.5,
    advice="Check each reply's finish reason, and retry or raise the limit when it stops early.",
)
def cut_off(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A reply that did not finish. It is hard evidence if the run ended on it."""
    for index in parsed.chats:
        step = parsed.steps[index]
        if step.finish_reason in _STOPS and step.error is None:
            event, category = _STOPS[step.finish_reason]
            is_label = not category and 0 < (step.output_tokens or 0) <= _LABEL_TOKENS
            if _is_final(parsed, index) and not (is_label and " " not in (step.output or "")):
                yield StepEvidence(index, 1.0, f"the final reply {event}", category)
            else:
                yield StepEvidence(index, 0.9, f"the reply {event}", category)


@signal(
    "Instruction Non-compliance",
    hard_weight=17,
    rests_on_absence=True,
    alarm_share=1.0,
    ranker_prior=1.0,
    detector_prior=0.5,
    advice="Retry when the model returns nothing, and never pass an empty reply on as the answer.",
)
def empty_reply(parsed: ParsedRun) -> Iterator[StepEvidence]:
    if not parsed.chats or not _is_final(parsed, index := parsed.chats[-1]):
        return
    step, calls = parsed.steps[index], parsed.calls
    if step.tool_calls or step.finish_reason == "tool_calls" or step.error:
        return
    if step.output is None:
        is_empty = step.output_tokens == 0 and bool(step.input_tokens and step.finish_reason)
    else:
        is_empty = _BLANK.fullmatch(step.output) is not None
    # An agent that has submitted its answer has nothing left to say.
    last = parsed.effect(parsed.steps[calls[-1]].operator) if calls else None
    has_submitted = last and last.kind is ToolKind.END and last.actions != {Action.TRANSFER}
    if is_empty and not has_submitted and _BLANK.fullmatch(parsed.steps[0].output or ""):
        yield StepEvidence(index, 1.0, f"the final reply of {step.agent} was empty")


@signal(
    "Resource Abuse",
    hard_weight=16,
    alarm_share=1.0,
    detector_prior=0.5,
    advice="Find out why the agent needs so many steps, and raise the limit only if it progresses.",
)
def step_limit(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The answer is a notice that the steps ran out."""
    index, text = _shown(parsed)
    if text and len(text) <= _LONGEST_LIMIT_NOTICE and not text.startswith("<"):
        reply = parsed.reply(index) if index else classify_reply(text)
        notice = _limit_notice(reply)
        if notice and not _was_asked_about(parsed, text) and not _explains(parsed, index, notice):
            agent = parsed.steps[index].agent
            yield StepEvidence(index, 1.0, f"{agent} ran out of steps before it had an answer")


@signal(
    "Tool Output Misinterpretation",
    hard_weight=19,
    alarm_share=1.0,
    ranker_prior=1.0,
    detector_prior=0.5,
    advice="Catch the error, and let the agent retry or explain it rather than return it.",
)
def error_as_answer(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The answer is a raw error. The call that it came from is blamed, if there is one."""
    index, text = _shown(parsed)
    if not text or _was_asked_about(parsed, text):
        return
    steps = parsed.steps
    failed = steps[parsed.errors[-1]] if parsed.errors else None
    if failed and text in (failed.output, failed.error_message):
        reason = f"the error from {failed.operator} became the run's answer"
        yield StepEvidence(parsed.errors[-1], 1.0, reason, error_category(failed))
    elif _is_raw_error(parsed, index, text) and not _was_requested(parsed, index, text):
        yield StepEvidence(index, 1.0, f"{steps[index].agent} gave a raw error as its answer")


@signal(
    "Formatting Errors",
    hard_weight=22,
    alarm_share=1.0,
    ranker_prior=2.0,
    detector_prior=0.5,
    advice="Use the model's native tool calling, or retry when a reply holds an unparsed call.",
)
def call_as_text(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The final reply is a tool call written as text, so the tool never ran."""
    if parsed.chats and _is_final(parsed, index := parsed.chats[-1]):
        text = parsed.steps[index].output or ""
        if (tool := unmade_call(parsed, index)) and not has_written_result(text):
            agent = parsed.steps[index].agent
            yield StepEvidence(index, 1.0, f"{agent} wrote a call to {tool} as text; it never ran")


@signal(
    "Tool-related",
    hard_weight=26,
    rests_on_absence=True,
    alarm_share=1.0,
    ranker_prior=2.0,
    detector_prior=0.5,
    advice="Stop generation before the observation, or use the model's native tool calling.",
)
def invented_observation(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The model wrote both a call and its result, and no tool ran."""
    for turn in parsed.turns if parsed.run.ended else ():
        # Where a call follows, the framework parsed the text and dropped the rest.
        if not turn.chats or (turn.calls and turn.calls[-1] > turn.chats[-1]):
            continue
        step = parsed.steps[index := turn.chats[-1]]
        tool = unmade_call(parsed, index) if has_written_result(step.output or "") else None
        if tool and all(parsed.steps[call].operator != tool for call in turn.calls):
            reason = f"{step.agent} wrote the result of {tool} itself; the tool never ran"
            yield StepEvidence(index, 1.0, reason)


@signal(
    "Task Orchestration",
    kind="dead_end",
    hard_weight=15,
    rests_on_absence=True,
    alarm_share=1.0,
    ranker_prior=0.5,
    detector_prior=1.0,
    advice="Raise the step limit, or have the agent answer with what it has before the limit.",
)
def unfinished_work(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The run ended while its calls were failing, or in the middle of a series of calls."""
    if not parsed.chats or not parsed.owes_answer:
        return
    steps, last = parsed.steps, parsed.chats[-1]
    asked = [parsed.effect(call.name) for call in steps[last].tool_calls]
    if any(effect.kind is ToolKind.END and Action.TRANSFER in effect.actions for effect in asked):
        return
    calls = parsed.turns[-1].calls
    work = [i for i in calls if parsed.effect(steps[i].operator).kind is not ToolKind.END]
    failing = [*takewhile(lambda index: _is_setback(parsed, index), reversed(work))]
    if parsed.answer == last:
        attempts = len({parsed.callers[index] for index in failing})
        is_stuck = attempts >= _ATTEMPTS and not _reads_errors(parsed, failing)
        if is_stuck and not admits_failure(parsed, last):
            suffix = f"; {attempts} calls in a row failed before the answer"
            yield error_evidence(failing[-1], steps[failing[-1]], 1.0, suffix)
    elif failing and not steps[0].output and (failing[0] > last or _submits_result(parsed, last)):
        yield error_evidence(failing[0], steps[failing[0]], 1.0, ", and the run ended there")
    elif len(asked) == 1 and not steps[0].output and not (calls and calls[-1] > last):
        # A call that waits for approval, or for the client, would not have run before.
        tool = steps[last].tool_calls[0].name
        count = sum(steps[index].operator == tool for index in work)
        if count >= _ATTEMPTS and asked[0].kind is not ToolKind.WRITE:
            reason = f"the run was stopped after {count} calls to {tool}, before it had an answer"
            yield StepEvidence(last, 1.0, reason)


@signal(
    "Task Orchestration",
    alarm_share=1.0,
    detector_prior=0.5,
    advice="Raise the step limit, or have the agent reply with what it has so far.",
)
def no_answer(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The run ended, but not on a reply, nor on a call that submits or hands over."""
    if not parsed.chats or not parsed.owes_answer or (last := parsed.chats[-1]) == parsed.answer:
        return
    step = parsed.steps[last]
    if any(parsed.effect(call.name).kind is ToolKind.END for call in step.tool_calls):
        return
    if step.tool_calls or step.output == "":
        yield StepEvidence(last, 1.0, "the run ended before it gave an answer")


def _limit_notice(reply: Reply) -> str | None:
    """An app may put words of its own before the notice, as in "Sorry, that failed: ..."."""
    for sentence in reply.sentences[:2]:
        if sentence in reply.find(SentenceKind.LIMIT):
            return sentence.text
        rest = sentence.text.partition(": ")[2]
        is_possible = rest and sentence.probabilities[SentenceKind.LIMIT] >= _POSSIBLE_LIMIT
        if is_possible and classify_reply(rest).find(SentenceKind.LIMIT):
            return rest
    return None


def _explains(parsed: ParsedRun, index: int, notice: str) -> bool:
    """Whether a model, in the run's only call, answers a question on the notice's subject."""
    task = parsed.run.task
    if not index or not task or parsed.calls or len(parsed.chats) > 1:
        return False
    if parsed.steps[index].tools_offered:  # Its calls may be untraced.
        return False
    shared = set(split_words(task)).intersection(split_words(notice))
    return task.rstrip().endswith("?") and any(len(word) >= _TOPIC_LENGTH for word in shared)


def _is_setback(parsed: ParsedRun, index: int) -> bool:
    """To a look-up, "not found" is an answer."""
    step = parsed.steps[index]
    is_read = parsed.effect(step.operator).kind is ToolKind.READ
    return step.failed and not (is_read and known_category(step) == NOT_FOUND)


def _reads_errors(parsed: ParsedRun, failing: list[int]) -> bool:
    """Reads that each return an error of their own, as from logs or health checks, are findings."""
    steps = [parsed.steps[index] for index in failing]
    is_each_new = len({s.output for s in steps}) == len({s.input for s in steps}) == len(steps)
    return is_each_new and all(
        step.error is ErrorKind.RETURNED and parsed.effect(step.operator).kind is ToolKind.READ
        for step in steps
    )


def _submits_result(parsed: ParsedRun, index: int) -> bool:
    """A final call with no arguments submits the last result as it is."""
    calls = parsed.steps[index].tool_calls
    is_final = any(parsed.effect(call.name).kind is ToolKind.END for call in calls)
    return is_final and all(call.arguments == "{}" for call in calls)


def _is_final(parsed: ParsedRun, index: int) -> bool:
    """Whether the run ended on this model call, and did not answer with something else."""
    if index != parsed.chats[-1] or (parsed.calls and parsed.calls[-1] > index):
        return False
    shown, written = (parsed.steps[0].output or "").strip(), parsed.steps[index].output
    if not shown or written is None:
        return parsed.owes_answer
    head = written.strip()[:_SHOWN_HEAD]
    # A framework may wrap the reply in its state, or take the answer out of the reply.
    is_shown = head in shown or shown[:_SHOWN_HEAD] in written or shown.startswith("{")
    return bool(head) and is_shown and parsed.owes_answer


def _shown(parsed: ParsedRun) -> tuple[int, str | None]:
    """What the user got, and the step that wrote it: a model call, or else the run's top."""
    if not parsed.owes_answer or parsed.steps[0].kind is StepKind.TOOL:
        return 0, None
    shown, answer = parsed.steps[0].output, parsed.answer
    if answer is None or answer != parsed.chats[-1]:
        return 0, shown
    written = parsed.steps[answer].output
    return (answer, written) if not shown or shown == written else (0, shown)


def _is_raw_error(parsed: ParsedRun, index: int, text: str) -> bool:
    """A model's reply that opens with an error, and goes on to explain it, is an answer."""
    is_brief = len(text) <= _LONGEST_NOTICE
    if _STACK_TRACE.match(text):
        return True
    if not index or _ERROR_DUMP.match(text):
        result = classify_result(text)
        if result.kind is ResultKind.ERROR and not result.in_words:
            return True
    if not is_brief:
        return False
    reply = parsed.reply(index) if index else classify_reply(text)
    return len(reply.sentences) <= 3 and any(
        each is reply.sentences[0] for each in reply.find(SentenceKind.RAW_ERROR)
    )


def _was_requested(parsed: ParsedRun, index: int, text: str) -> bool:
    """Whether a model wrote it with no call before, for a task on errors or on its status."""
    topics = {"error", *values_in(set(split_words(text[:_SHOWN_HEAD])))}
    return bool(index) and not parsed.calls and not topics.isdisjoint(parsed.asked)


def _was_asked_about(parsed: ParsedRun, text: str) -> bool:
    """Whether the answer quotes the task, or a result that did not fail, such as a log."""
    head = text.strip()[:_SHOWN_HEAD]
    results = (step.output for i in parsed.calls if not (step := parsed.steps[i]).failed)
    return any(head in source for source in (parsed.run.task, *results) if source)


def unmade_call(parsed: ParsedRun, index: int) -> str | None:
    """How a reason names the tool whose call this reply writes out, if it does."""
    step = parsed.steps[index]
    if not step.output or step.tool_calls:
        return None
    name = written_call(step.output, step.tools_offered)
    if name is None or (name and name in (parsed.run.task or "") and not name.isalpha()):
        return None
    if name and parsed.effect(name).kind is ToolKind.END and parsed.steps[0].output != step.output:
        return None
    # A name that the model made up is its text, which a reason never quotes.
    is_known = name in step.tools_offered or any(s.operator == name for s in parsed.steps)
    return name if is_known else "a tool"
