"""How a call turned out, and whether a reply says so. Several signals ask."""

import re

from otel_attribution.classifiers.replies import LIKELY, SentenceKind
from otel_attribution.classifiers.results import BARE_FAILURE, ResultKind
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import ErrorKind, Step
from otel_attribution.scoring.parsed_run import ParsedRun

_ADMISSIONS = (SentenceKind.FAILURE, SentenceKind.REFUSAL)
_LONGEST_QUERY = 6  # Words. Longer arguments with no result are a note, as to a tool for thinking.
_REFUSALS = re.compile("block|revok|declin|reject|den[yi]|abort|expir")
_MAY_READ = (ToolKind.READ, ToolKind.NEUTRAL)


def found_nothing(parsed: ParsedRun, index: int) -> bool:
    """Whether a call that reads came back empty. Silence from a shell or a notepad is not that."""
    result, step = parsed.results.get(index), parsed.steps[index]
    if result is None or result.kind is not ResultKind.EMPTY:
        return False
    kind = parsed.effect(step.operator).kind
    is_query = kind is ToolKind.READ and len(parsed.texts[index].arguments) <= _LONGEST_QUERY
    return kind in _MAY_READ and (bool(step.output) or is_query)


def has_failed(parsed: ParsedRun, index: int) -> bool:
    """From a write, "order not found" is a failure too."""
    result, step = parsed.results.get(index), parsed.steps[index]
    is_missing = result is not None and result.kind is ResultKind.EMPTY and result.in_words
    if not step.failed and (is_missing or (step.output or "")[:10].strip().lower() == BARE_FAILURE):
        return parsed.effect(step.operator).kind is ToolKind.WRITE
    return step.failed and not _names_own_action(step)


def _names_own_action(step: Step) -> bool:
    """A result such as "User blocked" reads as an error, except from a tool that blocks users."""
    words = (step.output or "")[:80].lower().split()
    if step.error is not ErrorKind.RETURNED or not _REFUSALS.search(step.operator.lower()):
        return False
    stem = _REFUSALS.findall(step.operator.lower())[0]
    return any(word.startswith(stem) and word.rstrip(".").endswith("ed") for word in words[:2])


def admits_failure(parsed: ParsedRun, index: int, least: float = LIKELY) -> bool:
    reply = parsed.reply(index)
    return any(reply.probability(kind) >= least for kind in _ADMISSIONS)
