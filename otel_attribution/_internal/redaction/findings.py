"""A stretch of text to replace."""

import re
from collections.abc import Iterable
from typing import NamedTuple

SECRET = "SECRET"
PLACEHOLDER = re.compile(r"\[([A-Z]{2,8})_([0-9a-f]{4,8})\]")


class Finding(NamedTuple):
    start: int
    end: int
    kind: str = SECRET
    spreads: bool = False  # Known only by its name, so also removed where it stands without one.
    quote: str = ""  # Goes around the placeholder of a JSON number.


def merged(text: str, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """In order, with those that overlap joined, and without earlier placeholders."""
    result: list[Finding] = []
    for each in sorted(findings, key=lambda each: (each.start, -each.end)):
        if result and each.start < result[-1].end:
            if each.end > result[-1].end:
                result[-1] = result[-1]._replace(end=each.end)
        elif each.start < each.end and not _is_in_placeholder(text, each):
            result.append(each)
    return tuple(result)


def _is_in_placeholder(text: str, finding: Finding) -> bool:
    start = text.rfind("[", max(finding.start - 18, 0), finding.start + 1)
    match = PLACEHOLDER.match(text, start) if start >= 0 else None
    return match is not None and finding.end <= match.end()
