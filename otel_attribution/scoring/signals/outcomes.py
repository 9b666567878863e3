"""How a call turned out, and whether a reply says so. Several signals ask."""

import re
from collections.abc import Collection

from otel_attribution.classifiers.actions import Action
from otel_attribution.classifiers.replies import LIKELY, SentenceKind
from otel_attribution.classifiers.results import BARE_FAILURE, ResultKind, classify_result
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import ErrorKind, Step
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.text.encoders import spell_out
from otel_attribution.scoring.text.words import split_words

# Where other evidence is strong, it takes this much of an admission to excuse a reply.
SURE_ADMISSION = 0.7
_ADMISSIONS = (SentenceKind.FAILURE, SentenceKind.REFUSAL)
_LONGEST_QUERY = 6  # Words. Longer arguments with no result are a note, as to a tool for thinking.
_SURE_ERROR, LIKELY_REFUSAL = 0.95, 0.85
_LONGEST_REFUSAL = 240
_MAY_READ = (ToolKind.READ, ToolKind.NEUTRAL)
_SELECT = re.compile(r"""(?:\{["']\w+["']: ?["'])?\s*select\s""", re.IGNORECASE).match
# These read lower-case text.
_NO_ROWS = re.compile(
    r"""(?:rows_?affected|affected_?rows|(?:deleted|matched)_?count)["']?[:=] ?0\b"""
)
_FALSE_AND_REASON = re.compile(r"""[(\[]false, ?["']""")
_DECLINED = re.compile(r"""^\{["']status["']: ?["'](?:declined|rejected)""")
_NOT_DONE = re.compile(r"""\b(\w+ed|sent|paid)["']?[:=] ?(?:false|0)\b(?!\.)""")
_IRREGULAR = {"sended": "sent", "payed": "paid"}


def found_nothing(parsed: ParsedRun, index: int) -> bool:
    """Whether a call that reads came back empty. Silence from a shell or a notepad is not that."""
    result, step = parsed.results.get(index), parsed.steps[index]
    if result is None or result.kind is not ResultKind.EMPTY:
        return False
    kind = parsed.effect(step.operator).kind
    is_note = kind is ToolKind.READ and len(parsed.texts[index].arguments) > _LONGEST_QUERY
    return kind in _MAY_READ and (bool(step.output) or (reads(parsed, index) and not is_note))


def reads(parsed: ParsedRun, index: int) -> bool:
    """A general tool does if it is given a SELECT."""
    step = parsed.steps[index]
    kind = parsed.effect(step.operator).kind
    return kind is ToolKind.READ or (kind is ToolKind.NEUTRAL and bool(_SELECT(step.input or "")))


def has_failed(parsed: ParsedRun, index: int) -> bool:
    """From a write, "order not found" is a failure too."""
    result, step = parsed.results.get(index), parsed.steps[index]
    is_missing = result is not None and result.kind is ResultKind.EMPTY and result.in_words
    if not step.failed and (is_missing or (step.output or "")[:10].strip().lower() == BARE_FAILURE):
        return parsed.effect(step.operator).kind is ToolKind.WRITE
    if step.error is not ErrorKind.RETURNED:
        return step.failed
    read = classify_result(step.output or "")
    return read.probability >= _SURE_ERROR and not (read.in_words and _confirms_itself(step))


def is_likely_refused(parsed: ParsedRun, index: int) -> bool:
    """Whether a write's result reads as a refusal, if not surely enough to stand alone."""
    step = parsed.steps[index]
    if not step.output or len(step.output) > _LONGEST_REFUSAL:
        return False
    return (
        step.error in (None, ErrorKind.RETURNED)
        and parsed.effect(step.operator).kind is ToolKind.WRITE
        and (
            classify_result(step.output).refusal_probability >= LIKELY_REFUSAL
            or _reports_no_effect(step, parsed.effect(step.operator).actions)
        )
        and not _confirms_itself(step)
    )


def _reports_no_effect(step: Step, actions: frozenset[Action]) -> bool:
    """As `False`, `{"cancelled": false}` and `{"rows_affected": 0}` do."""
    result = (step.output or "").strip().lower()
    if _NO_ROWS.search(result) or _FALSE_AND_REASON.match(result):
        return True
    if result == "false":  # An update may return the value that it set.
        return bool(actions) and Action.UPDATE not in actions
    if actions & {Action.PAY, Action.CREATE} and _DECLINED.search(result):
        return True
    done = past_tense(step.operator)
    stem = _IRREGULAR.get(done, done.removesuffix("ed"))
    return any(key.startswith(stem) for key in _NOT_DONE.findall(result))


def _confirms_itself(step: Step) -> bool:
    """The classifier may misread "Invitation declined", or "It is now locked and cannot open"."""
    stem = re.escape(past_tense(step.operator).removesuffix("ed"))
    done = rf"{stem}\w?ed\b"  # The last consonant may double.
    pattern = (
        rf"^(?!not |already )\S+ {done}$"
        rf"|\b(?:now|(?<!not )(?<!not be )successfully|has been|have been) {done}"
        r"(?! (?:by|since|already|before))"
    )
    words = split_words((step.output or "")[:80])
    return words[:1] != ["no"] and re.search(pattern, " ".join(words)) is not None


def past_tense(tool: str) -> str:
    """Of the word that a tool's name opens with, if that is a regular English verb."""
    return spell_out(tool.rpartition(".")[2]).partition(" ")[0].removesuffix("e") + "ed"


def is_about(tool: str, words: Collection[str]) -> bool:
    """Whether the words hold the last word of a tool's name, as "balance" for `get_balance`."""
    subject = spell_out(tool).rpartition(" ")[2].removesuffix("s")
    return len(subject) > 2 and any(word.startswith(subject) for word in words)


def admits_failure(parsed: ParsedRun, index: int, least: float = LIKELY) -> bool:
    reply = parsed.reply(index)
    return any(reply.probability(kind) >= least for kind in _ADMISSIONS)
