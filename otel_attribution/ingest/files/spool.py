"""Join each trace's spans, wherever in the input they were, without holding the input in memory."""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from otel_attribution._internal.errors import AttributionError, InputError
from otel_attribution.schemas.span import Span

_SCHEMA = """
PRAGMA cache_size = -32768;
PRAGMA journal_mode = OFF;
CREATE TABLE pieces (trace_id TEXT, spans BLOB);
CREATE INDEX pieces_by_trace ON pieces (trace_id);
"""


@dataclass(slots=True)
class Batch:
    """What one JSON document or protobuf request held."""

    place: str
    spans: list[Span]
    errors: list[InputError]


@dataclass(slots=True)
class SpanGroup:
    """All of one trace's spans, each once, in the order in which they were read."""

    trace_id: str
    spans: list[Span] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)  # "FILE line N", by span id.
    size_bytes: int = 0  # Roughly; for bounding a batch of groups.


def group_by_trace(batches: Iterable[Batch]) -> Iterator[SpanGroup]:
    """Reads all batches, then gives the traces in order of their first appearance."""
    try:
        # With no name, SQLite stays in its cache until that is full, then uses a private file
        # that is gone when the process ends, however it ends. So only we write what we unpickle.
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.executescript(_SCHEMA)
            for batch in batches:
                database.executemany("INSERT INTO pieces VALUES (?, ?)", _rows(batch))
            query = "SELECT trace_id FROM pieces GROUP BY trace_id ORDER BY min(rowid)"
            for (trace_id,) in database.execute(query):
                yield _group(database, trace_id)
    except sqlite3.OperationalError as error:
        raise AttributionError(
            f"cannot spool the input ({error}); set TMPDIR to a folder with room for a copy of it"
        ) from None


def _rows(batch: Batch) -> list[tuple[str, bytes]]:
    pieces: dict[str, list[Span]] = defaultdict(list)
    for span in batch.spans:
        pieces[span.trace_id].append(span)
    return [(trace_id, pickle.dumps((batch.place, piece))) for trace_id, piece in pieces.items()]


def _group(database: sqlite3.Connection, trace_id: str) -> SpanGroup:
    group = SpanGroup(trace_id)
    duplicates, first_duplicate = 0, ""
    query = "SELECT spans FROM pieces WHERE trace_id = ? ORDER BY rowid"
    for (piece,) in database.execute(query, (trace_id,)):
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
