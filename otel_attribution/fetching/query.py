"""Which traces to download, and the search of a time range through an API that has no paging."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self, TypeVar

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution.schemas.span import Span

T = TypeVar("T")

SECOND = 10**6  # Times are in microseconds since the epoch.
_EPOCH = datetime.fromtimestamp(0, UTC)
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LARGEST_LIMIT = 10_000


def parse_time(text: str, now: datetime) -> int:
    """From an age such as "24h", or an ISO 8601 time, which is local unless it has an offset."""
    try:
        if age := _AGE.fullmatch(text.strip()):
            moment = now - timedelta(**{_UNITS[age[2]]: float(age[1])})
        else:
            moment = datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise AttributionError(
            f"{text!r} is not a time; give an age such as 30m, 24h or 7d, or 2026-03-01T09:00Z"
        ) from None
    # Tempo takes a start of 0 for no range at all.
    return max((moment - _EPOCH) // timedelta(microseconds=1), SECOND)


def rfc3339(microseconds: int) -> str:
    return (_EPOCH + timedelta(microseconds=microseconds)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass(frozen=True, slots=True)
class Window:
    start: int
    end: int

    @property
    def width(self) -> int:
        return self.end - self.start

    def __str__(self) -> str:
        return f"{rfc3339(self.start)} to {rfc3339(self.end)}"

    def halves(self, unit: int) -> tuple[Self, Self]:
        """They share their middle, since backends differ on whether an end is included."""
        middle = self.start + self.width // unit // 2 * unit
        return type(self)(self.start, middle), type(self)(middle, self.end)


@dataclass(frozen=True, slots=True)
class Query:
    window: Window
    service: str | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.window.width <= 0:
            raise AttributionError("the time range is empty; --since must be before --until")

    def has_attributes(self, spans: Iterable[Span]) -> bool:
        """Whether one span has them all, itself or in its resource."""
        return any(
            all(
                _as_text(span.attributes.get(key, span.resource.attributes.get(key))) == value
                for key, value in self.attributes.items()
            )
            for span in spans
        )


def _as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


@dataclass(slots=True)
class Progress:
    """What a backend's reader knows of the download, and how it reports on it."""

    warn: Warn
    advance: Callable[[float], None]  # By a share of the whole.
    seen: set[str] = field(default_factory=set)  # Trace ids that need not be downloaded.
    partial: dict[str, str] = field(default_factory=dict)  # Why each of these traces is not whole.


class RangeTooLongError(Exception):
    """The backend wants a shorter time range."""


def search_range(
    search: Callable[[Window, int], list[T]],
    whole: Window,
    progress: Progress,
    *,
    limit: int,
    unit: int,
    share: float = 1.0,
) -> Iterator[list[T]]:
    """The replies for a range, which overlap. A window whose reply is full is searched in halves.

    `unit` is the narrowest window that the backend can search. `whole` is a multiple of it.
    """
    pending = [(whole, limit)]
    while pending:
        window, asked = pending.pop()
        can_split = window.width >= 2 * unit
        try:
            found = search(window, asked)
        except RangeTooLongError as error:
            if not can_split:
                raise AttributionError(str(error)) from None
            is_full = True
        else:
            is_full = len(found) >= asked
            yield found
        if is_full and can_split:
            pending += [(half, limit) for half in window.halves(unit)]
        elif is_full and asked < _LARGEST_LIMIT:
            pending.append((window, min(asked * 10, _LARGEST_LIMIT)))
        else:
            if is_full:
                progress.warn(f"over {asked:,} traces lie in {window}, so some are left out")
            progress.advance(share * window.width / whole.width)
