"""Signals in the wording of replies. The word lists are English; other languages yield nothing."""

from collections.abc import Iterator
from itertools import pairwise

from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.text.word_search import WordSearch

_GUESSES = frozenset(
    """assume assumed assuming assumption guess hypothetical hypothetically placeholder pretend
    presumably probably simulate simulated simulating suppose supposing dummy fictional""".split()
)
_APOLOGIES = frozenset("unable cannot couldn sorry unfortunately apologize apologise".split())
FAILURE_WORDS = _APOLOGIES | frozenset("error errors failed unavailable".split())
_OBJECTIONS = WordSearch(
    frozenset("wrong incorrect mistake mistaken actually instead meant".split())
)


@signal(
    "Language-only",
    ranker_prior=0.5,
    advice="Give the agent a way to find out, and tell it to ask rather than guess.",
)
def hedging(parsed: ParsedRun) -> Iterator[StepEvidence]:
    for index, count in _replies_with(parsed, _GUESSES):
        yield StepEvidence(index, count / (count + 1), "went on from a guess")


@signal(
    "Goal Deviation",
    alarm_share=0.1,
    detector_prior=0.5,
    advice="Give the agent the tool or the information that it said it lacked.",
)
def giving_up(parsed: ParsedRun) -> Iterator[StepEvidence]:
    for index, count in _replies_with(parsed, _APOLOGIES):
        yield StepEvidence(index, count / (count + 1), "said that it could not do what was asked")


@signal(
    "Incorrect Problem Identification",
    advice="Have the agent confirm what the user wants before it goes on.",
)
def objection(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A reply that the user then corrects."""
    steps, texts = parsed.steps, parsed.texts
    heard = {
        reply: texts[after].heard
        for reply, after in pairwise(parsed.chats)
        if texts[after].heard and steps[reply].agent == steps[after].agent
    }
    for reply, objects in zip(heard, _OBJECTIONS.find(heard.values()), strict=True):
        if objects:
            yield StepEvidence(reply, 1.0, "the next message objects to this reply")


def _replies_with(parsed: ParsedRun, lexicon: frozenset[str]) -> Iterator[tuple[int, int]]:
    """Words that the task itself uses say nothing about the reply."""
    for index in parsed.chats:
        if count := len((lexicon & parsed.texts[index].said) - parsed.asked):
            yield index, count
