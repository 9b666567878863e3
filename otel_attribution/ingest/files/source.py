"""Open a file or standard input as a stream of bytes, decompressed if it is gzip."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from otel_attribution._internal.errors import InputError, OnError

STDIN = "-"
MAX_DOCUMENT_BYTES = 256 * 2**20
CHUNK_BYTES = 2**16
_HEAD_BYTES = 512

_GZIP = b"\x1f\x8b"
_ARCHIVES = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
    b"BZh9": "bzip2",
    b"\xfd7zXZ": "xz",
}
# The Collector writes a four-byte length before each request, which starts with the tag "\n".
LENGTH_PREFIXED = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f]...\n", re.DOTALL)


class Source(io.RawIOBase):
    """A stream whose first bytes, `head`, can be looked at before it is read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        start = b""
        while len(start) < _HEAD_BYTES and (chunk := next(chunks, b"")):
            start += chunk
        self.head = start[:_HEAD_BYTES]
        self._chunks = chunks
        self._unread = memoryview(start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size

    def buffered(self) -> io.BufferedReader:
        return io.BufferedReader(self, CHUNK_BYTES)


def display_name(path: Path) -> str:
    return "standard input" if str(path) == STDIN else str(path)


def open_source(path: Path, on_error: OnError) -> Source:
    source = Source(_file_chunks(path))
    if source.head.startswith(_GZIP):
        source = Source(_gunzip(source, on_error))
    for magic, name in _ARCHIVES.items():
        if source.head.startswith(magic) or source.head.startswith(magic, 4):  # After a length.
            raise InputError(f"is compressed with {name}", "unpack it, or use gzip")
    return source


def check_document_size(size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"holds a document over the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB",
            "split it into JSON lines or smaller files",
        )


def _file_chunks(path: Path) -> Iterator[bytes]:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == STDIN else path.open("rb") as stream:
            while chunk := stream.read(CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise InputError(str(error.strerror or error), "check the path") from None


def _gunzip(source: Source, on_error: OnError) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=source.buffered()) as stream:
        try:
            # read1 returns what it has before it meets the damage; read would drop it.
            while chunk := stream.read1(CHUNK_BYTES):
                yield chunk
        except (EOFError, gzip.BadGzipFile, zlib.error):
            on_error(InputError("its gzip data is cut off or damaged"))
