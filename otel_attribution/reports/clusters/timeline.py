"""Equal periods of a round length, in which to count runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

MAX_PERIODS = 24
_LENGTHS = {
    "second": timedelta(seconds=1),
    "10 seconds": timedelta(seconds=10),
    "minute": timedelta(minutes=1),
    "5 minutes": timedelta(minutes=5),
    "15 minutes": timedelta(minutes=15),
    "hour": timedelta(hours=1),
    "3 hours": timedelta(hours=3),
    "12 hours": timedelta(hours=12),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
    **{f"{2**power:,} weeks": timedelta(weeks=2**power) for power in range(1, 16)},
}
# A Monday, so that weeks begin on one.
_ORIGIN = datetime(1970, 1, 5, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Timeline:
    start: datetime
    period: timedelta
    period_name: str  # Reads well after "per".
    totals: list[int]  # How many of the times that it was made from lie in each period.

    @classmethod
    def of(cls, times: Sequence[datetime]) -> "Timeline | None":
        if not times:
            return None
        first, last = min(times), max(times)
        name, period = next(
            (name, period)
            for name, period in _LENGTHS.items()
            if (last - _ORIGIN) // period - (first - _ORIGIN) // period < MAX_PERIODS
        )
        start = first - (first - _ORIGIN) % period
        return cls(start, period, name, _count(times, start, period, (last - start) // period + 1))

    def count(self, times: Iterable[datetime]) -> list[int]:
        return _count(times, self.start, self.period, len(self.totals))


def _count(times: Iterable[datetime], start: datetime, period: timedelta, size: int) -> list[int]:
    counts = Counter((time - start) // period for time in times)
    return [counts[index] for index in range(size)]
