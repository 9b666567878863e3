"""From a file's bytes to the JSON documents in it, however compressed, encoded or laid out."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from otel_attribution._internal.errors import AttributionError
from otel_attribution.otlp.fields import Warn

STDIN = "-"
MAX_DOCUMENT_BYTES = 256 * 2**20
_CHUNK_BYTES = 2**16
_HEAD_BYTES = 512

_ARCHIVES = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
    b"BZh9": "bzip2",
    b"\xfd7zXZ": "xz",
}
_ENCODINGS = {
    re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"): "utf-32",
    re.compile(rb"\xff\xfe|\xfe\xff"): "utf-16",
    re.compile(rb"([\s -~]\0){4}"): "utf-16-le",
    re.compile(rb"(\0[\s -~]){4}"): "utf-16-be",
    # Text has no control bytes but white space and a terminal's escapes; protobuf's tags are such.
    re.compile(rb"(\xef\xbb\xbf)?[ \t]*[{\[]|[^\0-\x06\x10-\x19]*\Z"): "utf-8",
}
# Joining files with `cat` leaves byte order marks between documents.
_GAP = re.compile(r"[\s,\ufeff\x1a]*")
# A writer that was killed in mid-line, and restarted, carries on in that same line.
_NEXT_DOCUMENT = re.compile(r'(?<=\n)\ufeff?(\{\s*("|\Z)|\[\s*([{\[]|\Z))|\{\s*"resourceSpans"')
_DECODER = json.JSONDecoder()


@dataclass(slots=True)
class Source:
    """An open file, decompressed."""

    encoding: str | None  # None if it is not text.
    head: bytes
    chunks: Iterator[bytes]  # All of it, the head included.


@dataclass(slots=True)
class Document:
    line: int
    value: Any


@dataclass(slots=True)
class Damage:
    """Text that is not JSON, up to the next place where a document could start."""

    line: int
    problem: str
    text: str


def display_name(path: Path) -> str:
    return "standard input" if str(path) == STDIN else str(path)


def open_source(path: Path, warn: Warn) -> Source:
    head, chunks = _peek(_file_chunks(path))
    if head.startswith(b"\x1f\x8b"):
        head, chunks = _peek(_gunzip(chunks, warn))
    for magic, name in _ARCHIVES.items():
        # The Collector puts a four-byte length before each compressed batch.
        if head.startswith(magic) or head.startswith(magic, 4):
            raise AttributionError(f"is compressed with {name}; unpack it, or use gzip")
    encoding = next((name for start, name in _ENCODINGS.items() if start.match(head)), None)
    return Source(encoding, head, chunks)


def _file_chunks(path: Path) -> Iterator[bytes]:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == STDIN else path.open("rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise AttributionError(f"{error.strerror or error}; check the path") from None


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    while len(start) < _HEAD_BYTES and (chunk := next(chunks, b"")):
        start += chunk
    return start[:_HEAD_BYTES], chain([start], chunks)


def as_stream(chunks: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkReader(chunks))


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(left))
        buffer[:size], self._left = left[:size], left[size:]
        return size


def _gunzip(chunks: Iterator[bytes], warn: Warn) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=as_stream(chunks)) as stream:
        try:
            # read1 hands over what it has before it meets the damage; read would drop it.
            while chunk := stream.read1(_CHUNK_BYTES):
                yield chunk
        except (EOFError, gzip.BadGzipFile, zlib.error):
            warn("its gzip data is cut off or damaged")


def too_large() -> AttributionError:
    return AttributionError(
        f"holds a document over the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB; "
        "split it into JSON lines or smaller files"
    )


def _whole_lines(source: Source, warn: Warn) -> Iterator[str]:
    """Blocks of text that end where a line does, so that no block ends inside a JSON token."""
    decoder = codecs.getincrementaldecoder(source.encoding or "utf-8")()
    partial: list[str] = []
    size = 0
    for chunk in source.chunks:
        state = decoder.getstate()
        try:
            text = decoder.decode(chunk)
        except UnicodeError:
            warn(f"has bytes that are not {source.encoding}, which were replaced")
            decoder.setstate(state)
            decoder.errors = "replace"
            text = decoder.decode(chunk)
        lines, newline, rest = text.rpartition("\n")
        if newline:
            yield "".join([*partial, lines, newline])
            partial, size = [], 0
        partial.append(rest)
        size += len(rest)
        if size > MAX_DOCUMENT_BYTES:
            raise too_large()
    yield "".join(partial)


class _Window:
    """The part of the text that is being parsed, and the line that `at` is on."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self.text = ""
        self.at = 0
        self.line = 1

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.at, position)
        self.at = position

    def is_blank_from(self, position: int) -> bool:
        return _GAP.fullmatch(self.text, position) is not None

    def grow(self) -> bool:
        """Double what is unread, so that parsing a long document again and again stays linear."""
        unread = len(self.text) - self.at
        if unread > MAX_DOCUMENT_BYTES:
            raise too_large()
        added, size = [], 0
        for block in self._blocks:
            added.append(block)
            size += len(block)
            if size > min(unread, MAX_DOCUMENT_BYTES - unread):
                break
        if size:
            self.text, self.at = "".join([self.text[self.at :], *added]), 0
        return size > 0

    def find_content(self) -> bool:
        while True:
            gap = _GAP.match(self.text, self.at)
            self.move_to(gap.end() if gap else self.at)
            if self.at < len(self.text):
                return True
            if not self.grow():
                return False


def json_documents(source: Source, warn: Warn) -> Iterator[Document | Damage]:
    """Each object or array: one in all, one a line, or indented ones between an app's prints."""
    window = _Window(_whole_lines(source, warn))
    while window.find_content():
        if window.text[window.at] not in "{[":
            yield _skip(window, "not JSON")
            continue
        try:
            value, end = _DECODER.raw_decode(window.text, window.at)
        except json.JSONDecodeError as error:
            if not (window.is_blank_from(error.pos) and window.grow()):
                yield _skip(window, _syntax_problem(window, error))
        except ValueError:
            yield _skip(window, "a number has too many digits")
        except RecursionError:
            raise AttributionError(
                f"has JSON nested beyond the limit of about 900 levels, at line {window.line}; "
                "remove that line"
            ) from None
        else:
            yield Document(window.line, value)
            window.move_to(end)


def _syntax_problem(window: _Window, error: json.JSONDecodeError) -> str:
    if window.is_blank_from(error.pos) or error.msg.startswith(("Unterminated", "Invalid control")):
        return "JSON is cut off"
    line = window.line + window.text.count("\n", window.at, error.pos)
    return f"JSON is cut off or invalid ({error.msg} at line {line}, column {error.colno})"


def _skip(window: _Window, problem: str) -> Damage:
    following = _NEXT_DOCUMENT.search(window.text, window.at + 1)
    end = following.start() if following else len(window.text)
    damage = Damage(window.line, problem, window.text[window.at : end])
    window.move_to(end)
    return damage
