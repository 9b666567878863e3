"""One pass over a run: its model calls, tool calls and errors, and what each step said."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from otel_attribution._internal.batching import batched
from otel_attribution._internal.caching import cached_property
from otel_attribution._internal.gil import pause
from otel_attribution.classifiers.replies import Reply, classify_replies, classify_reply
from otel_attribution.classifiers.results import Result, ResultKind, classify_result
from otel_attribution.classifiers.tools import Tool, ToolKind, classify_tool
from otel_attribution.ingest.tree.error_propagation import was_interrupted
from otel_attribution.schemas.steps import ErrorKind, Run, Step, StepKind, ToolDefinition
from otel_attribution.scoring.text.provenance import StepText, WordProvenance, word_provenance
from otel_attribution.scoring.text.words import split_words, values_in

# Arguments with more words are prose or code, which a model is meant to make up.
_SHORT_ARGUMENTS = 24
_JSON_SYNTAX = re.compile(r"""["'](?:\w+["']\s*:)|: ?(?:true|false|null)\b""")
# A longer result is neither empty nor a notice that a job is pending.
_LONGEST_NOTICE = 600
_BATCH_REPLIES = 8  # They take under a millisecond, which is how long the app may have to wait.
_DECLARED = {"read": ToolKind.READ, "write": ToolKind.WRITE, "poll": ToolKind.WAIT}
_FAILED, _ORDINARY = Result(ResultKind.ERROR), Result(ResultKind.ORDINARY)
# Python 3.11 takes long to look up a member of an enum.
_CHAT = StepKind.LLM
_CALLS = (StepKind.TOOL, StepKind.RETRIEVAL)
_OWN_ERRORS = (ErrorKind.RAISED, ErrorKind.RETURNED)


class Ungrounded(NamedTuple):
    """The words of one step that are in neither the task nor any earlier step."""

    step: int
    arguments: set[str]  # Empty where the arguments are long.
    values: set[str]  # The numbers and ids of its reply.


@dataclass(slots=True)
class Turn:
    """The work between one message from the user and the next. Most runs are one turn."""

    request: str | None
    calls: list[int] = field(default_factory=list)
    chats: list[int] = field(default_factory=list)
    # The model calls that speak to the user or to another agent, and not to a tool.
    replies: list[int] = field(default_factory=list)


@dataclass
class ParsedRun:
    run: Run
    steps: list[Step]
    chats: list[int]  # The model calls.
    calls: list[int]  # The tool calls and retrievals.
    errors: list[int]  # The steps where an error began.
    task: list[str]
    asked: set[str]  # The task's words.
    texts: list[StepText]
    leaves: list[bool]
    callers: list[int | None]  # For a tool call, the model call that asked for it.
    answer: int | None  # The step that holds the run's last reply.
    _effects: dict[str, Tool] = field(default_factory=dict)
    _replies: dict[int, Reply] = field(default_factory=dict)

    def effect(self, tool: str) -> Tool:
        """What a tool does: the one place where a signal asks."""
        if tool not in self._effects:
            definition = self.definitions.get(tool)
            effect = classify_tool(tool, definition.description if definition else None)
            if declared := self.run.rules.tool_kind(tool):
                effect = replace(effect, kind=_DECLARED[declared], probability=1.0)
            self._effects[tool] = effect
        return self._effects[tool]

    def reply(self, index: int) -> Reply:
        """What a model call's text says, sentence by sentence."""
        if index not in self._replies:
            pause()
            self._replies[index] = classify_reply(self._reply_text(index))
        return self._replies[index]

    def _reply_text(self, index: int) -> str:
        step = self.steps[index]
        is_call = index == self.answer and step.tool_calls
        return (self.steps[0].output if is_call else step.output) or ""

    @cached_property
    def owes_answer(self) -> bool:
        """The run has ended, and neither an error nor an interruption ended it."""
        return self.run.ended and not self.run.crashed and not was_interrupted(self.run)

    @cached_property
    def definitions(self) -> dict[str, ToolDefinition]:
        lists = {id(step.tool_definitions): step.tool_definitions for step in self.steps}
        return {each.name: each for definitions in lists.values() for each in definitions}

    @cached_property
    def results(self) -> dict[int, Result]:
        """For each call that failed or whose result is recorded, the kind of its result."""
        found = {}
        for index in self.calls:
            step = self.steps[index]
            if step.failed:
                found[index] = _FAILED
            elif step.output is not None and step.error is None:
                is_short = len(step.output) <= _LONGEST_NOTICE
                result = classify_result(step.output) if is_short else _ORDINARY
                # A retrieved passage may say anything. A tool's own error is marked already.
                found[index] = _ORDINARY if result.kind is ResultKind.ERROR else result
        return found

    @cached_property
    def replies(self) -> list[int]:
        return [index for turn in self.turns for index in turn.replies]

    @cached_property
    def turns(self) -> list[Turn]:
        """A turn begins where a model call follows a reply, and reads more than that reply."""
        turns, reply = [Turn(self.run.task)], None
        for index, step in enumerate(self.steps):
            if step.kind in _CALLS:
                turns[-1].calls.append(index)
                reply = None
            elif step.kind is _CHAT:
                is_next = reply is not None and reply.agent == step.agent and step.input
                if is_next and reply and step.input != reply.output:
                    turns.append(Turn(step.input))
                turns[-1].chats.append(index)
                reply = step if step.output and not step.tool_calls else None
                if reply or index == self.answer:
                    turns[-1].replies.append(index)
        return turns

    @cached_property
    def ungrounded(self) -> list[Ungrounded]:
        """Of the steps that can be checked. Scoring needs no more of the provenance than this."""
        texts = [text for text in self.texts if text.checkable]  # They all come before the others.
        arguments = [t.arguments if len(t.arguments) <= _SHORT_ARGUMENTS else set() for t in texts]
        values = [values_in(text.said) for text in texts]
        provenance = word_provenance(set().union(*arguments, *values) - self.asked, texts)
        return [
            Ungrounded(index, fresh & arguments[index], fresh & values[index])
            for index, fresh in enumerate(provenance.fresh)
            if fresh
        ]

    @cached_property
    def provenance(self) -> WordProvenance:
        """Of every word that some step chose. A tool's result is not its choice."""
        chosen = (words for text in self.texts for words in (text.said, text.arguments))
        return word_provenance(set().union(*chosen) - self.asked, self.texts)

    def sources(self, index: int) -> set[int]:
        """The earlier steps whose values this one uses."""
        text, provenance = self.texts[index], self.provenance
        used = values_in(text.said | text.arguments) - provenance.fresh[index]
        return {provenance.origins[value] for value in used if value in provenance.origins}


def parse_run(run: Run) -> ParsedRun:
    steps = run.steps
    parents = {step.parent for step in steps}
    leaves = [index not in parents for index in range(len(steps))]
    chats = [index for index, step in enumerate(steps) if step.kind is _CHAT]
    task = split_words(run.task)
    return ParsedRun(
        run,
        steps,
        chats,
        calls=[index for index, step in enumerate(steps) if step.kind in _CALLS],
        errors=[index for index, step in enumerate(steps) if step.error in _OWN_ERRORS],
        task=task,
        asked=set(task),
        texts=list(map(_TextParser(run).read, steps, leaves)),
        leaves=leaves,
        callers=_callers(steps),
        answer=_answer(run, chats),
    )


def classify_replies_of(runs: list[ParsedRun]) -> None:
    """Every reply is classified in the end, and several together cost less than each alone."""
    wanted = ((parsed, index) for parsed in runs for index in parsed.replies)
    for batch in batched(wanted, _BATCH_REPLIES):
        pause()
        replies = classify_replies([parsed._reply_text(index) for parsed, index in batch])
        for (parsed, index), reply in zip(batch, replies, strict=True):
            parsed._replies[index] = reply


def is_call(step: Step) -> bool:
    return step.kind in _CALLS


class _TextParser:
    """Takes a run's steps in order, and reads only the text that is new."""

    def __init__(self, run: Run) -> None:
        history = run.history
        self._whole = run.task is not None and (history is None or history.complete)
        self._history = " ".join(history.texts()) if history else ""
        self._read: set[str] = set()  # Frameworks repeat their texts.
        self._results_recorded = False
        self._arguments: dict[str, set[str]] = {"": set()}  # A model call's are also its tool's.

    def read(self, step: Step, leaf: bool) -> StepText:
        pause()
        self._whole &= not step.clipped
        if step.kind in _CALLS:
            return self._call(step, leaf)
        given, heard, arguments = [], "", ""
        if step.kind is _CHAT:
            given += [self._history, self._take(step.instructions)]
            self._history = ""
            if not self._results_recorded:
                given.append(self._take(step.tool_results))
            given.append(heard := self._take(step.input))
            arguments = " ".join([call.arguments for call in step.tool_calls])
        words = []
        # A container's output comes after its children's, and repeats theirs.
        if step.output and (leaf or step.kind is _CHAT):
            self._read.add(step.output)
            words = split_words(step.output)
        given, chosen = list(filter(None, given)), self._chosen(arguments)
        return StepText(given, bool(heard), words, set(words), chosen, "", self._whole)

    def _call(self, step: Step, leaf: bool) -> StepText:
        text = StepText([], False, [], set(), self._chosen(step.input or ""), "", self._whole)
        if leaf and step.output:
            self._read.add(step.output)
            self._results_recorded = True
            text.output = step.output
        elif leaf and step.output is None and not step.failed:
            self._whole = False
        return text

    def _take(self, given: str | None) -> str:
        if not given or given in self._read:
            return ""
        self._read.add(given)
        return given

    def _chosen(self, arguments: str) -> set[str]:
        if arguments not in self._arguments:
            self._arguments[arguments] = set(split_words(_JSON_SYNTAX.sub(" ", arguments)))
        return self._arguments[arguments]


def _callers(steps: list[Step]) -> list[int | None]:
    """The agent's own last model call, or failing that, the last model call beside the tool."""
    by_agent: dict[str, int] = {}
    by_parent: dict[int, int] = {}
    callers: list[int | None] = [None] * len(steps)
    for index, step in enumerate(steps):
        if step.kind is _CHAT:
            by_agent[step.agent] = by_parent[step.parent] = by_parent[index] = index
        elif step.kind in _CALLS:
            callers[index] = by_agent.get(step.agent, by_parent.get(step.parent))
    return callers


def _answer(run: Run, chats: list[int]) -> int | None:
    if not run.ended:
        return None
    if chats and (calls := run.steps[chats[-1]].tool_calls):
        # Some frameworks take the answer, or a structured one, as the arguments of a tool call.
        returned = set(split_words(run.steps[0].output))
        if returned and returned.issubset(split_words(" ".join(c.arguments for c in calls))):
            return chats[-1]
    replies = (i for i in reversed(chats) if run.steps[i].output and not run.steps[i].tool_calls)
    return next(replies, None)
