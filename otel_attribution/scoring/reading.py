"""One pass over a run's text: what each step said, and where each of its values first appeared."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from otel_attribution.schemas.steps import Run, Step, StepKind
from otel_attribution.scoring.encoders import spell_out
from otel_attribution.scoring.words import split_words, values_in

# The origin of a word that came from outside the run: the task, a user or the instructions.
GIVEN = -1

_JSON_SYNTAX = re.compile(r"""["'](?:\w+["']\s*:)|: ?(?:true|false|null)\b""")
_READ_VERBS = frozenset(
    "get list search find read lookup look fetch query check view show retrieve load".split()
)
_WRITE_VERBS = frozenset(
    """add append apply approve assign book buy cancel change charge close commit create delete
    deploy drop edit exchange insert invite issue merge modify move pay place post publish purchase
    push put refund remove rename replace reschedule reserve reset return save schedule send set
    share submit update upload write""".split()
)


@dataclass(slots=True)
class StepText:
    words: list[str]  # Of the output, in order.
    said: set[str]  # The same, as a set.
    heard: list[str]  # Words that reach a model call from a user, and from no earlier step.
    arguments: set[str]  # Words of the arguments that a model call chose, or that a tool got.
    fresh: set[str] = field(default_factory=set)  # Words that no earlier step held.
    sources: set[int] = field(default_factory=set)  # Earlier steps whose values this one uses.
    # Every text before this step was recorded whole, so a fresh word truly has no source.
    checkable: bool = False


@dataclass(slots=True)
class Reading:
    run: Run
    steps: list[Step]
    task: list[str]
    texts: list[StepText]
    origins: dict[str, int]  # The step where each word first appeared.
    leaves: list[bool]
    callers: list[int | None]  # For a tool call, the model call that asked for it.
    answer: int | None  # The step that holds the run's last reply.


def read_run(run: Run) -> Reading:
    steps = run.steps
    parents = {step.parent for step in steps}
    leaves = [index not in parents for index in range(len(steps))]
    task = split_words(run.task)
    flow = _Flow(task, whole=run.task is not None)
    texts = [flow.read(index, step, leaves[index]) for index, step in enumerate(steps)]
    return Reading(run, steps, task, texts, flow.origins, leaves, _callers(steps), _answer(run))


def is_call(step: Step) -> bool:
    return step.kind is StepKind.TOOL or step.kind is StepKind.RETRIEVAL


@lru_cache(4096)
def is_write(tool: str) -> bool:
    """Whether a tool's name says that it changes something."""
    for word in spell_out(tool).split():
        if word in _READ_VERBS or word in _WRITE_VERBS:
            return word in _WRITE_VERBS
    return False


class _Flow:
    def __init__(self, task: list[str], whole: bool) -> None:
        self.origins = dict.fromkeys(task, GIVEN)
        self._whole = whole
        self._read: set[str] = set()  # Texts already taken in; frameworks repeat them.
        self._results_recorded = False

    def read(self, index: int, step: Step, leaf: bool) -> StepText:
        heard: list[str] = []
        if step.kind is StepKind.LLM:
            self._take(step.instructions)
            if not self._results_recorded:
                self._take(step.tool_results)
            heard = self._take(step.input)
            arguments = " ".join(call.arguments for call in step.tool_calls)
        else:
            arguments = step.input or "" if is_call(step) else ""
        # A container's output comes after its children's, and repeats theirs.
        speaks = leaf or step.kind is StepKind.LLM
        words = split_words(step.output) if speaks else []
        text = StepText(
            words, set(words), heard, set(split_words(_JSON_SYNTAX.sub(" ", arguments)))
        )
        if speaks and step.output:
            self._read.add(step.output)
            self._results_recorded |= is_call(step)
        self._trace_values(index, step, text)
        if step.clipped or (leaf and is_call(step) and step.output is None and not step.failed):
            self._whole = False
        return text

    def _take(self, given: str | None) -> list[str]:
        if not given or given in self._read:
            return []
        self._read.add(given)
        words = split_words(given)
        self.origins.update(dict.fromkeys(set(words).difference(self.origins), GIVEN))
        return words

    def _trace_values(self, index: int, step: Step, text: StepText) -> None:
        own = text.said | text.arguments if text.arguments else text.said
        text.fresh = own.difference(self.origins)
        text.checkable = self._whole and not step.clipped
        used = text.arguments if is_call(step) else own
        text.sources = {self.origins[value] for value in values_in(used - text.fresh)} - {GIVEN}
        self.origins.update(dict.fromkeys(text.fresh, index))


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
