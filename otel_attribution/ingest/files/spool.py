"""Join each trace's spans, wherever in the input they were, without holding the input in memory."""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from otel_attribution._internal.errors import AttributionError
from otel_attribution.schemas.span import Span

_SCHEMA = """
PRAGMA cache_size = -32768;
PRAGMA journal_mode = OFF;
CREATE TABLE pieces (trace_id TEXT, spans BLOB);
CREATE INDEX pieces_by_trace ON pieces (trace_id);
"""


@dataclass(slots=True)
class SpanGroup:
    """All of one trace's spans, each once, in the order in which they were read."""

    trace_id: str
    spans: list[Span] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)  # "FILE line N", by span id.
    size_bytes: int = 0  # Roughly; for bounding a batch of groups.


class Spool:
    """Spans by trace id. What is unpickled here was pickled here, into a file that has no name."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_SCHEMA)

    def add(self, place: str, spans: Iterable[Span]) -> None:
        pieces: dict[str, list[Span]] = defaultdict(list)
        for span in spans:
            pieces[span.trace_id].append(span)
        rows = ((trace_id, pickle.dumps((place, piece))) for trace_id, piece in pieces.items())
        self._database.executemany("INSERT INTO pieces VALUES (?, ?)", rows)

    def groups(self) -> Iterator[SpanGroup]:
        """In order of each trace's first appearance."""
        query = "SELECT trace_id FROM pieces GROUP BY trace_id ORDER BY min(rowid)"
        for (trace_id,) in self._database.execute(query):
            yield self._group(trace_id)

    def _group(self, trace_id: str) -> SpanGroup:
        group = SpanGroup(trace_id)
        duplicates, first_duplicate = 0, ""
        query = "SELECT spans FROM pieces WHERE trace_id = ? ORDER BY rowid"
        for (piece,) in self._database.execute(query, (trace_id,)):
            place, spans = pickle.loads(piece)
            group.size_bytes += len(piece)
            for span in spans:
                if span.span_id in group.places:
                    duplicates += 1
                    first_duplicate = first_duplicate or f"{place}: duplicate span {span.span_id}"
                else:
                    group.places[span.span_id] = place
                    group.spans.append(span)
        if duplicates:
            more = f" and {duplicates - 1} more" if duplicates > 1 else ""
            group.warnings.append(f"{first_duplicate}{more}; the first copy was kept")
        return group


@contextmanager
def open_spool() -> Iterator[Spool]:
    try:
        # With no name, SQLite stays in its cache until that is full, then uses a private file
        # that is gone when the process ends, however it ends.
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            yield Spool(database)
    except sqlite3.OperationalError as error:
        raise AttributionError(
            f"cannot spool the input ({error}); set TMPDIR to a folder with room for a copy of it"
        ) from None
