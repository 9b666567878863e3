"""A private, rotated file of lines, to which several processes may append."""

import os
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.file_lock import file_lock

MAX_BYTES = 64 * 2**20
BACKUPS = 5
_LOCK_SECONDS = 2.0
_PRIVATE = 0o600


class LineFile:
    """Keeps nothing open between writes, so a fork, a moved file or a deleted folder is harmless.

    Nothing is made before the first write, because a server may drop its privileges until then.
    """

    def __init__(
        self,
        path: Path,
        max_bytes: int = MAX_BYTES,
        backups: int = BACKUPS,
        lock_seconds: float = _LOCK_SECONDS,
    ) -> None:
        # Absolute, because the app may change its directory.
        self.path = Path(os.path.realpath(path.expanduser()))
        self._max_bytes = max_bytes
        self._backups = backups
        self._lock_seconds = lock_seconds
        if problem := _problem(self.path):
            raise AttributionError(f"cannot write {path}: {problem}; choose another path")

    def append(self, line: bytes) -> None:
        """`line` ends in a newline. Raises `OSError`, which may leave a torn line."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        lock = self.path.with_name(f".{self.path.name}.lock")
        # Without the lock, one append is still kept whole.
        with file_lock(lambda: _open_private(lock, os.O_RDWR), self._lock_seconds) as is_locked:
            # Two that rotated at once would overwrite each other's backups.
            if is_locked and self._is_full(len(line)):
                self._rotate()
            with open(self.path, "a+b", buffering=0, opener=_open_private) as file:
                if file.seek(0, os.SEEK_END):
                    file.seek(-1, os.SEEK_END)
                    # A writer that was killed in mid-line must not cost this line too.
                    line = line if file.read(1) == b"\n" else b"\n" + line
                while line:
                    line = line[file.write(line) :]

    def _is_full(self, incoming: int) -> bool:
        try:
            size = self.path.stat().st_size
        except FileNotFoundError:
            return False
        return size > 0 and size + incoming > self._max_bytes

    def _rotate(self) -> None:
        names = [self.path, *(Path(f"{self.path}.{n}") for n in range(1, self._backups + 1))]
        # Only as far as the first gap, so that a rotation that keeps failing eats no backups.
        gap = next((n for n, name in enumerate(names) if not name.exists()), self._backups)
        # Windows cannot rename a file that a reader has open; a later write tries again.
        with suppress(PermissionError):
            for older, newer in pairwise(reversed(names[: gap + 1])):
                newer.replace(older)


def _open_private(path: str | Path, flags: int) -> int:
    # A link that appears later, as anyone can make in /tmp, is not followed.
    descriptor = os.open(path, flags | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), _PRIVATE)
    if os.fstat(descriptor).st_mode & 0o077 and sys.platform != "win32":
        with suppress(OSError):  # Some file systems have no modes.
            os.fchmod(descriptor, _PRIVATE)
    return descriptor


def _problem(path: Path) -> str | None:
    # os.path.exists, unlike Path.exists, never raises.
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))  # noqa: PTH110
    if nearest == path and not path.is_file():
        return "it is a folder" if path.is_dir() else "it is not a regular file"
    if nearest != path and not nearest.is_dir():
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK) else f"{nearest} is read-only"
