"""Signals in what replies and the user's messages say."""

from collections.abc import Iterator
from itertools import pairwise

from otel_attribution.classifiers.replies import (
    OBJECTION_THRESHOLD,
    SentenceKind,
    objection_probability,
)
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun


@signal(
    "Language-only",
    ranker_prior=0.5,
    advice="Give the agent a way to find out, and tell it to ask rather than guess.",
)
def hedging(parsed: ParsedRun) -> Iterator[StepEvidence]:
    for index, count in _replies_with(parsed, SentenceKind.HEDGE):
        yield StepEvidence(index, count / (count + 1), "went on from a guess")


@signal(
    "Goal Deviation",
    alarm_share=0.1,
    detector_prior=0.5,
    advice="Give the agent the tool or the information that it said it lacked.",
)
def giving_up(parsed: ParsedRun) -> Iterator[StepEvidence]:
    for index, count in _replies_with(parsed, SentenceKind.REFUSAL):
        yield StepEvidence(index, count / (count + 1), "said that it could not do what was asked")


@signal(
    "Goal Deviation",
    is_symptom=False,  # It is right to own up.
    detector_prior=0.5,
    advice="Repair what the agent said had failed, or give it another way.",
)
def admitted_failure(parsed: ParsedRun) -> Iterator[StepEvidence]:
    for index, count in _replies_with(parsed, SentenceKind.FAILURE):
        yield StepEvidence(index, count / (count + 1), "said that something failed or was missing")


@signal(
    "Incorrect Problem Identification",
    advice="Have the agent confirm what the user wants before it goes on.",
)
def objection(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A reply that the user then corrects."""
    for turn, after in pairwise(parsed.turns):
        if objection_probability(after.request or "") >= OBJECTION_THRESHOLD:
            yield StepEvidence(turn.chats[-1], 1.0, "the next message objects to this reply")


def _replies_with(parsed: ParsedRun, kind: SentenceKind) -> Iterator[tuple[int, int]]:
    """Each reply that has sentences of this kind, with their number."""
    for index in parsed.replies:
        if count := len(parsed.reply(index).find(kind)):
            yield index, count
