"""Acknowledged spans on disk until the backend has answered for them, so that a kill loses none."""

import sqlite3
import threading
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.gateway.errors import Reason, RefusalError
from otel_attribution.gateway.wire import WireSpan, join_request, split_request

FILE_NAME = "spans.sqlite"
DAMAGED_NAME = "damaged.sqlite"

_VERSION = 1
_PAGE_BYTES = 4096
_READ_BYTES = 2**20
_PRAGMAS = (
    f"page_size = {_PAGE_BYTES}",
    "locking_mode = EXCLUSIVE",  # Two gateways would both send what they found.
    "journal_mode = WAL",
    "synchronous = NORMAL",  # A commit survives the process. Only a checkpoint waits for the disk.
    "secure_delete = FAST",
    f"journal_size_limit = {4 * 2**20}",
)
# Each `request` is an OTLP request of one span.
_TABLE = "CREATE TABLE IF NOT EXISTS spans (id INTEGER PRIMARY KEY, crc32 INTEGER, request BLOB)"
_INSERT = "INSERT OR IGNORE INTO spans VALUES (?, ?, ?)"
_SELECT = "SELECT id, crc32, request FROM spans WHERE id > ? AND id <= ? ORDER BY id LIMIT 1"
_LAST_ID = 2**63 - 1
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_Row = tuple[int, int, bytes]


class Spool:
    """Any thread may call it, and every method may wait for the disk."""

    def __init__(self, folder: Path, max_bytes: int, warn: Callable[[str, str], None]) -> None:
        self.path = folder / FILE_NAME
        self._max_bytes = max_bytes
        self._warn = warn
        self._lock = threading.Lock()  # Guards the connection and all below.
        self._answered: list[int] = []  # Ids that could not be deleted yet.
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._open_or_rebuild()
            query = "SELECT count(*), coalesce(max(id), 0) FROM spans"
            self.found, self._last_found_id = self._db.execute(query).fetchone()
        except (OSError, sqlite3.Error) as error:
            cause = (
                "another gateway uses it" if _code(error) == sqlite3.SQLITE_BUSY else _why(error)
            )
            raise AttributionError(
                f"cannot use the spool in {folder}: {cause}; give --spool another folder"
            ) from None
        self._last_id: int = self._last_found_id
        self._last_read_id = 0

    def add(self, spans: Sequence[WireSpan]) -> None:
        """Store all of them and set their `spool_id`, or raise `RefusalError`."""
        if sum(span.alone_bytes for span in spans) > self._max_bytes // 2:
            problem = "the request is too large for the spool; raise --max-spool-bytes"
            raise RefusalError(Reason.TOO_LARGE, problem)
        with self._lock:
            for span in spans:
                span.spool_id = self._last_id = self._last_id + 1
            self._delete_answered()
            try:
                with self._db:
                    self._db.executemany(_INSERT, map(_row, spans))
            except sqlite3.Error as error:
                self._recover_from(error)
                is_full = _code(error) == sqlite3.SQLITE_FULL
                cause = "is at --max-spool-bytes, or its disk is full" if is_full else "failed"
                problem = f"the spool {cause} ({_why(error)}); retry"
                raise RefusalError(Reason.SPOOL, problem) from None

    def remove(self, spans: Iterable[WireSpan]) -> None:
        with self._lock:
            self._answered += [span.spool_id for span in spans if span.spool_id]
            self._delete_answered()

    def read_found(self) -> list[WireSpan]:
        """The next of the spans that an earlier process left, oldest first. Empty at their end."""
        spans: list[WireSpan] = []
        size_bytes = damaged = 0
        with self._lock:
            for row_id, crc32, request in _rows(self._db, self._last_read_id, self._last_found_id):
                self._last_read_id = row_id
                if not isinstance(request, bytes) or zlib.crc32(request) != crc32:
                    self._answered.append(row_id)
                    damaged += 1
                    continue
                (span,) = split_request(request)
                span.spool_id = row_id
                spans.append(span)
                if (size_bytes := size_bytes + span.size_bytes) > _READ_BYTES:
                    break
        if damaged:
            self._warn("spool_rows", f"skipping damaged spans in {self.path}")
        return spans

    def close(self) -> int:
        """Returns how many spans it keeps for the next start. If none, the file is removed."""
        with self._lock, closing(self._db):
            self._delete_answered()
            try:
                kept: int = self._db.execute("SELECT count(*) FROM spans").fetchone()[0]
            except sqlite3.Error:
                return 0
        if not kept:  # Its free pages hold prompts.
            with suppress(OSError):
                self.path.unlink()
        return kept

    def _delete_answered(self) -> None:
        try:
            with self._db:
                self._db.executemany("DELETE FROM spans WHERE id = ?", zip(self._answered))
            self._answered.clear()
        except sqlite3.ProgrammingError:  # Closed, while the backend was answering.
            pass
        except sqlite3.Error as error:
            line = f"cannot update {self.path} ({_why(error)}); a restart may send spans twice"
            self._warn("spool_delete", line)
            self._recover_from(error)

    def _recover_from(self, error: sqlite3.Error) -> None:
        with suppress(OSError, sqlite3.Error):
            if _code(error) in _DAMAGE:
                self._rebuild()
            else:  # On a full disk, the log can then be written again from its start.
                self._db.execute("PRAGMA wal_checkpoint(RESTART)")

    def _open_or_rebuild(self) -> None:
        try:
            self._open()
            is_sound = self._db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
        except sqlite3.Error as error:
            if _code(error) not in _DAMAGE:
                raise
            is_sound = False
        if not is_sound:
            self._rebuild()

    def _open(self) -> None:
        self.path.touch(0o600)  # Spans are not redacted. SQLite gives its log the same mode.
        self.path.chmod(0o600)
        self._db = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
        for pragma in (*_PRAGMAS, f"max_page_count = {self._max_bytes // _PAGE_BYTES}"):
            self._db.execute(f"PRAGMA {pragma}")
        if self._db.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
            raise sqlite3.NotSupportedError("a newer version of otel-attribution wrote it")
        self._db.execute(_TABLE)
        self._db.execute(f"PRAGMA user_version = {_VERSION}")

    def _rebuild(self) -> None:
        """Set the file aside, and copy what can be read of it to a new one."""
        self._db.close()
        damaged = self.path.with_name(DAMAGED_NAME)
        for suffix in ("", "-wal"):
            Path(f"{damaged}{suffix}").unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").replace(f"{damaged}{suffix}")
        self._open()
        with closing(sqlite3.connect(damaged)) as old, self._db:
            with suppress(sqlite3.Error):  # Lets SQLite read a file that lost its end.
                old.execute("PRAGMA writable_schema = ON")
            saved = self._db.executemany(_INSERT, _rows(old, 0, _LAST_ID)).rowcount
        self._warn(
            "spool_damage", f"the spool was damaged; {saved} spans were saved from {damaged}"
        )


def _row(span: WireSpan) -> _Row:
    request = join_request([span])
    return span.spool_id, zlib.crc32(request), request


def _rows(db: sqlite3.Connection, after_id: int, last_id: int) -> Iterator[_Row]:
    """In order, without those on damaged pages."""

    def next_row(after_id: int) -> list[_Row] | None:
        try:
            return db.execute(_SELECT, (after_id, last_id)).fetchall()
        except sqlite3.Error:
            return None

    while after_id < last_id and (rows := next_row(after_id)) != []:
        if rows is None:  # Search for the end of the damage.
            later = range(after_id + 1, last_id)
            after_id += 1 + bisect_left(later, True, key=lambda each: next_row(each) is not None)
        else:
            yield rows[0]
            after_id = max(rows[0][0], after_id + 1)


def _code(error: Exception) -> int:
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF  # The rest is an extended code.


def _why(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
