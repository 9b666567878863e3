"""The ways to question a model about one run: EDGE's, and the three of Who&When.

Each is written once, against `ChatModel`. In batch mode the model answers from a file and raises
`Unanswered` for the rest, and the next round runs the strategy again from its start.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel

from otel_attribution.judge import prompts
from otel_attribution.judge.excerpt import Excerpt
from otel_attribution.judge.replies import ErrorsReply, FoundError, HalfReply, VerdictReply
from otel_attribution.llm.chat import ChatModel, Messages, estimate_tokens
from otel_attribution.llm.errors import ContextOverflow, Unanswered
from otel_attribution.llm.replies import ask
from otel_attribution.schemas.graph import Edge
from otel_attribution.schemas.taxonomy import Taxonomy

# The second stage is shown only edges at least this heavy.
INJECTION_THRESHOLD = 0.25
_HALVINGS = 3
_FRAMING_TOKENS = 10

Reply = TypeVar("Reply", bound=BaseModel)


@dataclass(slots=True)
class JudgeSession:
    """The questions to one model about one run."""

    model: ChatModel
    excerpt: Excerpt
    system: str
    taxonomy: Taxonomy
    max_tokens: int

    def ask(self, question: str, schema: type[Reply], last: int | None = None) -> Reply:
        """About the run as far as step `last`. A prompt that overflows is halved."""
        steps = len(self.excerpt.run.steps) if last is None else last + 1

        def check(reply: Reply) -> None:
            if isinstance(reply, ErrorsReply):
                reply.check(steps, self.taxonomy)

        for _ in range(_HALVINGS):
            messages = self.messages(question, last)
            try:
                return ask(self.model, messages, schema, check)
            except ContextOverflow:
                system, user = (estimate_tokens(message["content"]) for message in messages)
                self.max_tokens = system + (user + estimate_tokens(question)) // 2
        return ask(self.model, self.messages(question, last), schema, check)

    def messages(self, question: str, last: int | None = None) -> Messages:
        known = self.excerpt.run.success is False
        question = f"{prompts.KNOWN_FAILED if known else prompts.OUTCOME_UNKNOWN} {question}"
        room = self.max_tokens - estimate_tokens(self.system + question) - _FRAMING_TOKENS
        return [
            {"role": "system", "content": self.system},
            {"role": "user", "content": f"{self.excerpt.render(room, last)}\n\n{question}"},
        ]


def step_by_step(session: JudgeSession) -> VerdictReply:
    """The first kept step that the model, seeing nothing after it, calls decisive."""
    found = VerdictReply(errors=[], root_cause=None, failed=False)
    waiting: Unanswered | None = None
    for step in session.excerpt.kept:
        try:
            reply = session.ask(prompts.this_step(step), VerdictReply, last=step)
        except Unanswered as unanswered:
            waiting = unanswered  # Going on puts every step's question in the same round.
            continue
        if reply.failed:
            found = reply
            break
    if waiting:
        raise waiting
    return found


def binary_search(session: JudgeSession) -> VerdictReply:
    steps = session.excerpt.kept
    while len(steps) > 1:
        first, second = steps[: len(steps) // 2], steps[len(steps) // 2 :]
        reply = session.ask(prompts.which_half(first, second), HalfReply)
        steps = first if reply.group == "first" else second
    return session.ask(prompts.describe(steps[0]), VerdictReply)


STRATEGIES: dict[str, Callable[[JudgeSession], VerdictReply]] = {
    "edge": lambda session: session.ask(prompts.EVERY_ERROR, VerdictReply),
    "all-at-once": lambda session: session.ask(prompts.DECISIVE_ERROR, VerdictReply),
    "step-by-step": step_by_step,
    "binary-search": binary_search,
}


def second_stage(
    session: JudgeSession, found: Sequence[FoundError], edges: Sequence[Edge]
) -> list[tuple[FoundError, Edge]]:
    """The errors that the graph says may follow from those found, and that the model confirms."""
    onsets: dict[str, int] = {}
    for error in sorted(found, key=lambda error: error.step):
        onsets.setdefault(error.category, error.step)
    candidates = [
        edge
        for edge in edges
        if edge.source in onsets and edge.target not in onsets
        if edge.weight >= INJECTION_THRESHOLD
    ]
    if not candidates:
        return []
    known = [(step, category) for category, step in onsets.items()]
    reply = session.ask(prompts.follow_up(known, candidates), ErrorsReply)
    by_target = {edge.target: edge for edge in reversed(candidates)}  # The heaviest into each.
    return [
        (error, by_target.pop(error.category))
        for error in reply.errors
        if error.category in by_target
    ]
