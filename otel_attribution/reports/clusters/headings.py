"""A heading for several episodes that is true of every one of them."""

import re
from collections.abc import Iterable, Sequence

from otel_attribution.reports.clusters.members import Member

# Where a summary can be cut, so that what comes before is still a true statement.
_CLAUSE = re.compile(r"(?=[;:] |, (?:which|and|but|so) )")
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})*|\d+)(\.\d+)?(?:st|nd|rd|th|%)?")
_LISTED = 3


def heading(members: Sequence[Member]) -> str:
    """What their summaries have in common, or else their failure modes and their place."""
    return shared_summary(members) or _modes_and_place(members)


def shared_summary(members: Sequence[Member]) -> str:
    """The leading clauses that all summaries have, which may be none."""
    distinct = {(member.summary or "", member.tool) for member in members}
    tools = [tool for _, tool in distinct]
    shared = []
    for clauses in zip(*(_CLAUSE.split(summary) for summary, _ in distinct), strict=False):
        if (clause := _shared_clause(clauses, tools)) is None:
            break
        shared.append(clause)
    return "".join(shared)


def _shared_clause(clauses: Sequence[str], tools: Sequence[str | None]) -> str | None:
    """None if they differ in more than figures and the name of each one's tool."""
    rows = [clause.split(" ") for clause in clauses]
    if len(set(map(len, rows))) > 1:
        return None
    words, follows_figures = [], False
    for column in zip(*rows, strict=True):
        values = sorted(set(column))
        are_figures = len(values) > 1 and all(map(_NUMBER.fullmatch, values))
        if len(values) == 1 or (follows_figures and values == [values[0], f"{values[0]}s"]):
            words.append(values[-1])
        elif are_figures:
            values.sort(key=_magnitude)
            words.append(
                _either(values) if len(values) <= _LISTED else f"{values[0]} to {values[-1]}"
            )
        elif list(column) == list(tools):
            words.append(_either(values, "tools"))
        else:
            return None
        follows_figures = are_figures
    return " ".join(words)


def _magnitude(figure: str) -> float:
    return float(re.sub(r"[^\d.]", "", figure))


def _modes_and_place(members: Sequence[Member]) -> str:
    if not any(member.mode for member in members):
        return "no failure mode was recorded"
    modes = _either((member.mode or "an unnamed failure" for member in members), "kinds of failure")
    if all(member.is_guess for member in members):
        modes = "no evidence, so the cause is a guess"
    if place := common(member.place for member in members):
        return f"{modes} at {place}"
    agent = common(member.agent for member in members)
    return f"{modes} in {agent}" if agent else modes


def _either(values: Iterable[str], noun: str = "") -> str:
    *others, last = dict.fromkeys(values)
    if len(others) >= _LISTED:
        return f"one of {len(others) + 1:,} {noun}"
    return f"{', '.join(others)} or {last}" if others else last


def common(values: Iterable[str | None]) -> str | None:
    """The value, if all are the same."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
