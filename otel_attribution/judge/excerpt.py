"""A run as the judge reads it: chosen steps, redacted, delimited, and cut to fit a budget."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from otel_attribution._internal.gil import pause
from otel_attribution._internal.redaction import redact
from otel_attribution.ingest.text import ELISION
from otel_attribution.judge.redacted_run import redacted, system_prompts
from otel_attribution.judge.selection import StepGraph
from otel_attribution.llm.chat import delimit, estimate_tokens
from otel_attribution.llm.errors import ContextOverflow
from otel_attribution.schemas.report import StepReport
from otel_attribution.schemas.steps import ErrorKind, History, PastMessage, Run, Step, StepKind
from otel_attribution.scoring.parsed_run import is_call

# A step that would get fewer tokens than this says too little to be worth its place.
_MIN_STEP_TOKENS = 110
_MIN_SHARE_CHARACTERS = 40
_MAX_SHARE_CHARACTERS = 2**16
# Each text is cut to its weight times one share, the largest that fits.
_TASK, _INSTRUCTIONS, _ANSWER, _USER, _KEPT, _CONTEXT = 24, 40, 6, 4, 2, 1
_BY_RANK = (7, 7, 7, 4, 4, 4, 4, 4)  # The likeliest steps get the most room; later ones, _KEPT.
_SUSPECTS = 3
_MIN_TAIL_CHARACTERS = 60
_TURNS_PER_STEP = 2
_PAST_MESSAGES_PER_STEP, _MAX_PAST_MESSAGES = 2, 24
_MAX_HINTS = 6
_MIN_HINT_VALUE = 0.5
_NAME_CHARACTERS = 60
_DIGITS = "0123456789"
_MIN_REPEAT_CHARACTERS = 60
_RESULT_LABELS = {StepKind.LLM: "said", StepKind.AGENT: "returned", StepKind.WORKFLOW: "returned"}
_ERROR_MARKS: dict[ErrorKind | None, str] = {
    ErrorKind.RAISED: "failed",
    ErrorKind.RETURNED: "failed",
    ErrorKind.PROPAGATED: "passed on an error",
}


class _Block(NamedTuple):
    tag: str
    head: str  # Never cut.
    fields: list[tuple[str, str, int]]  # Label, text and weight.


class Excerpt:
    """Raises if redaction does, before there is anything to send."""

    def __init__(
        self, run: Run, reports: Mapping[str, StepReport], distill: bool, max_tokens: int
    ) -> None:
        steps = run.steps
        self._graph = StepGraph(run)
        self._reports = [reports[step.span_id] for step in steps]
        ranked = sorted(range(len(steps)), key=lambda index: self._reports[index].rank)
        kept = self._graph.distill(ranked) if distill else ranked
        self._distill = distill
        self._selected = list(map(self._graph.with_context, kept[: _room_for(max_tokens)]))
        self.run = run  # Only to choose the steps whose text the redacted copy keeps.
        wanted = {0, *self.shown, *self._turns(len(self._selected))}
        self.run = redacted(run, wanted, max_tokens if distill else math.inf)

    @property
    def kept(self) -> list[int]:
        """The suspected steps, in start order."""
        return sorted(pick.step for pick in self._selected)

    @property
    def shown(self) -> list[int]:
        """The suspected steps and those joined to them."""
        return sorted(self._weights(len(self._selected)))

    def render(self, max_tokens: int, last: int | None = None) -> str:
        """The run, or the run as far as step `last`."""
        count = min(len(self._selected), _room_for(max_tokens))
        while True:
            blocks = self._blocks(count, len(self.run.steps) if last is None else last + 1)
            if estimate_tokens(self._text(blocks, _MIN_SHARE_CHARACTERS)) <= max_tokens:
                return self._fullest(blocks, max_tokens)
            if count == 1:
                raise ContextOverflow("the token budget cannot hold one step; raise it")
            count = count * 3 // 4

    def _fullest(self, blocks: list[_Block], max_tokens: int) -> str:
        fits, too_big = _MIN_SHARE_CHARACTERS, _MAX_SHARE_CHARACTERS
        while too_big - fits > 1:
            share = (fits + too_big) // 2
            if estimate_tokens(self._text(blocks, share)) <= max_tokens:
                fits = share
            else:
                too_big = share
        return self._text(blocks, fits)

    def _text(self, blocks: list[_Block], share: int) -> str:
        parts = []
        for tag, head, fields in blocks:
            pause()
            lines = [label + _cut(text, share * size) for label, text, size in fields]
            parts.append(delimit(tag, "\n".join(filter(None, [head, *lines]))))
        return "\n".join(parts)

    def _turns(self, count: int) -> Sequence[int]:
        return self._graph.user_turns[: _TURNS_PER_STEP * count]

    def _weights(self, count: int) -> dict[int, int]:
        steps = self.run.steps
        # A user's "yes" means nothing without the reply that it answers.
        weighted = [(turn - 1, _KEPT) for turn in self._turns(count)]
        for place, pick in enumerate(self._selected[:count]):
            weight = _BY_RANK[place] if place < len(_BY_RANK) and self._distill else _KEPT
            weighted.append((pick.step, weight))
            # A step can be checked only against the whole of the results that it rests on.
            weighted += (
                (index, weight if is_call(steps[index]) else max(weight // 3, _CONTEXT))
                for index in pick.context
            )
        if (answer := self._graph.answer) is not None:
            weighted.append((answer, _ANSWER))
        weighted.sort(key=lambda pair: pair[1])
        # A repeated text is printed once, so its first copy needs the room of the heaviest.
        by_text = {steps[index].output: weight for index, weight in weighted if steps[index].output}
        return {index: by_text.get(steps[index].output, weight) for index, weight in weighted}

    def _blocks(self, count: int, end: int) -> list[_Block]:
        """With the `count` likeliest steps, and nothing from step `end` on."""
        run = self.run
        weights = {index: size for index, size in self._weights(count).items() if index < end}
        turns = {index for index in self._turns(count) if index < end}
        blocks = [_task(run), *_instructions(run.steps[:end])]
        blocks += _history(run.history, min(_PAST_MESSAGES_PER_STEP * count, _MAX_PAST_MESSAGES))
        said = {run.task: "the task"} if run.task else {}
        previous = 0
        for index in sorted(weights.keys() | turns):
            blocks += _omitted(run.steps[previous:index])
            previous = index + 1
            if index in turns:
                blocks.append(_Block("user", "", [("", run.steps[index].input or "", _USER)]))
            if index in weights:
                fields = self._fields(index, weights, index in turns)
                caller = self._graph.callers[index]
                head = _head(run.steps[index], None if caller in weights else caller)
                blocks.append(self._step(index, head, fields, weights[index], said))
        if end == len(run.steps):
            blocks += [*_omitted(run.steps[previous:]), self._ending(said)]
        return blocks + self._hints(count, end)

    def _fields(
        self, index: int, shown: Mapping[int, int], is_turn: bool
    ) -> Iterator[tuple[str, str | None]]:
        steps = self.run.steps
        step, before = steps[index], steps[index - 1]
        caller = self._graph.callers[index]
        is_known = is_turn or (index > 0 and step.input == before.output)
        if caller is not None and caller in shown:
            asked = [call.name for call in steps[caller].tool_calls]
            is_known |= asked.count(step.operator) == 1
        if not is_known:
            yield "given", step.input
        if not is_call(before):  # Else the tool's own step has it.
            yield "read", step.tool_results
        yield _RESULT_LABELS.get(step.kind, "result"), step.output
        yield "calls", "\n".join(f"{call.name}({call.arguments})" for call in step.tool_calls)
        if step.error is ErrorKind.RAISED and step.error_message != step.output:
            yield "error", step.error_message

    def _step(
        self,
        index: int,
        head: str,
        texts: Iterator[tuple[str, str | None]],
        weight: int,
        said: dict[str, str],
    ) -> _Block:
        fields = []
        for label, text in texts:
            if text and not (label == "given" and said.get(text) == "the task"):
                is_prompt = label in ("given", "read") and not is_call(self.run.steps[index])
                size = max(weight // 2, _CONTEXT) if is_prompt else weight
                size = max(size, _ANSWER) if label == "calls" else size
                fields.append((f"{label}: ", self._unless_said(text, said), size))
                if not is_prompt:  # Else it may be cut too short to stand for a later copy.
                    said.setdefault(text, f"in S{index}")
        return _Block(f"S{index}", head, fields)

    def _unless_said(self, text: str, said: Mapping[str, str]) -> str:
        if len(text) >= _MIN_REPEAT_CHARACTERS and text in said:
            return f"(the same as {said[text]})"
        task = self.run.task or ""
        return text.replace(task, "(the task)") if len(task) >= _MIN_REPEAT_CHARACTERS else text

    def _ending(self, said: Mapping[str, str]) -> _Block:
        top, answer = self.run.steps[0], self._graph.answer
        head = f"{len(self.run.steps)} steps, from S0."
        if answer is not None:
            head += f" The last reply is S{answer}."
        fields = [
            (label, self._unless_said(text, said), _ANSWER)
            for label, text in (("final answer: ", top.output), ("error: ", top.error_message))
            if text
        ]
        return _Block("ending", head, fields)

    def _hints(self, count: int, end: int) -> list[_Block]:
        picked = [pick.step for pick in self._selected[:count] if pick.step < end]
        found: dict[str, str] = {}  # Each signal once: one that holds everywhere says little.
        for index in picked:
            for piece in self._reports[index].evidence:
                if piece.value >= _MIN_HINT_VALUE and piece.signal not in found:
                    found[piece.signal] = f"S{index}: {redact(piece.reason)}"
                    break
        suspects = ", ".join(f"S{index}" for index in picked[:_SUSPECTS])
        lines = "\n".join([f"Most suspected: {suspects}", *islice(found.values(), _MAX_HINTS)])
        return [_Block("hints", "", [("", lines, _TASK)])] if picked else []


def _room_for(max_tokens: int) -> int:
    return max(1, max_tokens // _MIN_STEP_TOKENS)


def _task(run: Run) -> _Block:
    task = run.conversation_task
    head = "" if task == run.task else "The user's messages so far. This run answers the last."
    return _Block("task", head, [("", task or "(not recorded)", _TASK)])


def _history(history: History | None, count: int) -> list[_Block]:
    """The latest `count` messages of earlier turns, and which calls came before those."""
    if history is None or not history.messages:
        return []
    older, (*recent, last) = history.messages[:-count], history.messages[-count:]
    head = "Earlier turns, for context only: no error here is this run's."
    if older or not history.complete:
        head += " Some are left out."
    calls = _counted(_past_call(message) for message in older if message.role == "tool")
    fields = [("earlier calls to ", calls, _USER)] if calls else []
    fields += [_past_field(message, _KEPT) for message in recent]
    # A user's "yes" means nothing without the reply that it answers.
    return [_Block("history", head, [*fields, _past_field(last, _ANSWER)])]


def _past_field(message: PastMessage, weight: int) -> tuple[str, str, int]:
    if message.role != "tool":
        return f"{message.role}: ", message.text or "", weight
    result = "(not recorded)" if message.text is None else message.text
    return f"call to {_past_call(message)}: ", f"{message.arguments or ''} -> {result}", 2 * weight


def _past_call(message: PastMessage) -> str:
    return _name(message.tool or "a tool") + " (failed)" * message.failed


def _instructions(steps: Sequence[Step]) -> list[_Block]:
    prompts = system_prompts(steps)
    weight = _INSTRUCTIONS // max(len(prompts), 1)
    return [
        _Block("instructions", f"The system prompt of {_name(agent)}:", [("", text, weight)])
        for text, agent in prompts.items()
    ]


def _omitted(steps: Sequence[Step]) -> list[_Block]:
    """So that the judge does not take a call that was left out for one that was never made."""
    calls = _counted(_name(step.operator) for step in steps if is_call(step))
    return [_Block("omitted", "", [("calls to ", calls, _USER)])] if calls else []


def _counted(names: Iterable[str]) -> str:
    return ", ".join(name + f" x{count}" * (count > 1) for name, count in Counter(names).items())


def _head(step: Step, caller: int | None) -> str:
    what = "" if step.kind is StepKind.LLM else f"{step.kind.value} {_name(step.operator)}"
    marks = [
        _name(step.agent),
        what,
        f"under S{step.parent}" if step.parent > 0 else "",
        f"called by S{caller}" if caller is not None else "",
        _ERROR_MARKS.get(step.error, ""),
        "cut off" if step.finish_reason == "length" else "",
    ]
    return ", ".join(filter(None, marks))


def _name(name: str) -> str:
    return " ".join(name.split())[:_NAME_CHARACTERS]


def _cut(text: str, limit: int) -> str:
    """More head than tail: a step says first what it did, and last what it concluded."""
    if len(text) <= limit + len(ELISION):
        return text
    tail = limit // 3 if limit // 3 >= _MIN_TAIL_CHARACTERS else 0
    head, end = text[: limit - tail], text[len(text) - tail :]
    # Half a number would read as another number.
    return head.rstrip(_DIGITS) + ELISION + end.lstrip(_DIGITS)
