"""One pass over a run's text: what each step said, and where each of its values first appeared."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from otel_attribution.schemas.pacing import pause
from otel_attribution.schemas.steps import Run, Step, StepKind
from otel_attribution.scoring.encoders import edges, spell_out
from otel_attribution.scoring.words import split_words, values_in

# The origin of a word that came from outside the run: the task, a user or the instructions.
GIVEN = -1

_JSON_SYNTAX = re.compile(r"""["'](?:\w+["']\s*:)|: ?(?:true|false|null)\b""")
_READ_VERBS = frozenset(
    """calculate check fetch find get list load look lookup query read retrieve search show think
    view""".split()
)
_WRITE_VERBS = frozenset(
    """add append apply approve assign book buy cancel change charge close commit create delete
    deploy drop edit exchange insert invite issue merge modify move pay place post publish purchase
    push put refund remove rename replace reschedule reserve reset return save schedule send set
    share submit update upload write""".split()
)


@dataclass(slots=True)
class StepText:
    words: list[str]  # Of the output, in order. Of a tool's result, only those that are embedded.
    said: set[str]  # Every word of the output; empty for a tool's result, which is seldom needed.
    heard: list[str]  # Words that reach a model call from a user, and from no earlier step.
    arguments: set[str]  # Words of the arguments that a model call chose, or that a tool got.
    fresh: set[str] = field(default_factory=set)  # Words that it chose, and no earlier step held.
    sources: set[int] = field(default_factory=set)  # Earlier steps whose values this one uses.
    # Every text before this step was recorded whole, so a fresh word truly has no source.
    checkable: bool = False


@dataclass(slots=True)
class Reading:
    run: Run
    steps: list[Step]
    task: list[str]
    texts: list[StepText]
    origins: dict[str, int]  # For each value that a step uses, the step where it first appeared.
    leaves: list[bool]
    callers: list[int | None]  # For a tool call, the model call that asked for it.
    answer: int | None  # The step that holds the run's last reply.

    def all_said(self, index: int) -> set[str]:
        """Every word of a step's output, be it a reply or a result."""
        step = self.steps[index]
        is_result = is_call(step) and self.leaves[index]
        return set(split_words(step.output)) if is_result else self.texts[index].said


def read_run(run: Run) -> Reading:
    steps = run.steps
    parents = {step.parent for step in steps}
    leaves = [index not in parents for index in range(len(steps))]
    task = split_words(run.task)
    texts = list(map(_own_text, steps, leaves))
    used = list(map(_used, steps, texts))
    flow = _Flow(used, task, whole=run.task is not None)
    for index, step in enumerate(steps):
        flow.read(index, step, leaves[index], texts[index], used[index])
    return Reading(run, steps, task, texts, flow.origins, leaves, _callers(steps), _answer(run))


def is_call(step: Step) -> bool:
    return step.kind is StepKind.TOOL or step.kind is StepKind.RETRIEVAL


def is_write(tool: str) -> bool:
    """Whether a tool's name says that it changes something."""
    return _verb(tool) in _WRITE_VERBS


def is_read(tool: str) -> bool:
    """Whether it says that it changes nothing. Many names, such as `bash`, say neither."""
    return _verb(tool) in _READ_VERBS


@lru_cache(4096)
def _verb(tool: str) -> str | None:
    return next((w for w in spell_out(tool).split() if w in _READ_VERBS or w in _WRITE_VERBS), None)


def _speaks(step: Step, leaf: bool) -> bool:
    # A container's output comes after its children's, and repeats theirs.
    return leaf or step.kind is StepKind.LLM


def _own_text(step: Step, leaf: bool) -> StepText:
    pause()
    if step.kind is StepKind.LLM:
        arguments = " ".join(call.arguments for call in step.tool_calls)
    else:
        arguments = step.input or "" if is_call(step) else ""
    words = split_words(step.output) if _speaks(step, leaf) and not is_call(step) else []
    chosen = set(split_words(_JSON_SYNTAX.sub(" ", arguments))) if arguments else set()
    return StepText(words, set(words), [], chosen)


def _used(step: Step, text: StepText) -> set[str]:
    """The words that a step chose. A tool's result is not its choice."""
    if is_call(step):
        return text.arguments
    return text.said | text.arguments if text.arguments else text.said


class _Flow:
    """Follows only the words that some step uses: prompts and results hold many times more."""

    def __init__(self, used: list[set[str]], task: list[str], whole: bool) -> None:
        self._unseen: set[str] = set().union(*used)
        self._values = values_in(self._unseen)
        self._unseen.difference_update(task)
        self.origins = dict.fromkeys(self._values, GIVEN)
        self._whole = whole
        self._read: set[str] = set()  # Texts already taken in; frameworks repeat them.
        self._results_recorded = False

    def read(self, index: int, step: Step, leaf: bool, text: StepText, used: set[str]) -> None:
        pause()
        if step.kind is StepKind.LLM:
            self._take(step.instructions)
            if not self._results_recorded:
                self._take(step.tool_results)
            text.heard = self._take(step.input)
        if step.output and _speaks(step, leaf):
            self._read.add(step.output)
            self._results_recorded |= is_call(step)
        text.fresh = used & self._unseen
        text.checkable = self._whole and not step.clipped
        text.sources = {self.origins[v] for v in (used & self._values) - text.fresh} - {GIVEN}
        self._credit(index, text.fresh)
        if is_call(step) and leaf:
            result = split_words(step.output)
            text.words = edges(result)
            self._credit(index, self._unseen.intersection(result))
        if step.clipped or (leaf and is_call(step) and step.output is None and not step.failed):
            self._whole = False

    def _take(self, given: str | None) -> list[str]:
        if not given or given in self._read:
            return []
        self._read.add(given)
        words = split_words(given)
        self._unseen.difference_update(words)
        return words

    def _credit(self, index: int, new: set[str]) -> None:
        self._unseen -= new
        self.origins.update(dict.fromkeys(new & self._values, index))


def _callers(steps: list[Step]) -> list[int | None]:
    """The agent's own last model call, or failing that, the last model call beside the tool."""
    by_agent: dict[str, int] = {}
    by_parent: dict[int, int] = {}
    callers: list[int | None] = []
    for index, step in enumerate(steps):
        callers.append(
            by_agent.get(step.agent, by_parent.get(step.parent)) if is_call(step) else None
        )
        if step.kind is StepKind.LLM:
            by_agent[step.agent] = by_parent[step.parent] = by_parent[index] = index
    return callers


def _answer(run: Run) -> int | None:
    if not run.ended:
        return None
    chats = [index for index, step in enumerate(run.steps) if step.kind is StepKind.LLM]
    if chats and (calls := run.steps[chats[-1]].tool_calls):
        # Some frameworks take the answer, or a structured one, as the arguments of a tool call.
        returned = set(split_words(run.steps[0].output))
        if returned and returned.issubset(split_words(" ".join(c.arguments for c in calls))):
            return chats[-1]
    replies = (i for i in reversed(chats) if run.steps[i].output and not run.steps[i].tool_calls)
    return next(replies, None)
