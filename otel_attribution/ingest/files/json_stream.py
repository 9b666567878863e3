"""The JSON documents in a stream, however they are laid out. Reading resumes after damage."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otel_attribution._internal.errors import InputError, OnError, raise_error
from otel_attribution.ingest.files import source as sources

# Text has no control bytes but white space and a terminal's escapes; protobuf's tags are such.
_TEXT = re.compile(rb"[ \t]*[{\[]|[^\0-\x06\x10-\x19]*\Z")
# Joining files with `cat` leaves byte order marks between documents.
_GAP = re.compile(r"[\s,\ufeff\x1a]*")
# A writer that was killed in mid-line, and restarted, carries on in that same line.
_NEXT_DOCUMENT = re.compile(r'(?<=\n)\ufeff?(\{\s*("|\Z)|\[\s*([{\[]|\Z))|\{\s*"resourceSpans"')
_DECODER = json.JSONDecoder()


class JsonSyntaxError(InputError):
    """A document that starts as JSON, and is cut off or invalid."""


@dataclass(slots=True)
class Document:
    """A JSON value, or else `error` and the text up to where the next document could start."""

    line: int
    value: Any = None
    error: InputError | None = None
    skipped_text: str = ""


def is_text(source: sources.Source) -> bool:
    if sources.LENGTH_PREFIXED.match(source.head):
        return False
    return json.detect_encoding(source.head) != "utf-8" or bool(_TEXT.match(source.head))


def read_records(path: Path, on_error: OnError = raise_error) -> Iterator[Document]:
    """The records of a file that holds one a line, an array of them, or just one."""
    name = sources.display_name(path)
    try:
        source = sources.open_source(path, lambda error: on_error(error.at(name)))
        if not is_text(source):
            yield Document(1, error=InputError("not JSON"))
            return
        for document in read_documents(source):
            if isinstance(document.value, list):
                yield from (Document(document.line, value) for value in document.value)
            else:
                yield document
    except InputError as error:
        raise error.at(name) from None


def read_documents(source: sources.Source) -> Iterator[Document]:
    """Each object or array: one in all, one a line, or indented ones between an app's prints."""
    window = _Window(source)
    while window.find_content():
        if window.text[window.at] not in "{[":
            yield window.skip(InputError("not JSON"))
            continue
        try:
            value, end = _DECODER.raw_decode(window.text, window.at)
        except json.JSONDecodeError as error:
            if not (window.is_blank_from(error.pos) and window.grow()):
                yield window.skip(_explain(window, error))
        except ValueError:
            yield window.skip(InputError("a number has too many digits"))
        except RecursionError:
            raise InputError(
                f"has JSON nested beyond the limit of about 900 levels, at line {window.line}",
                "remove that line",
            ) from None
        else:
            yield Document(window.line, value)
            window.move_to(end)


class _Window:
    """The part of the text that is being parsed, and the line that `at` is on."""

    def __init__(self, source: sources.Source) -> None:
        encoding = json.detect_encoding(source.head)
        self._stream = io.TextIOWrapper(source.buffered(), encoding, errors="replace", newline="\n")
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
        unread, limit = len(self.text) - self.at, sources.MAX_DOCUMENT_BYTES
        sources.check_document_size(unread)
        added = self._stream.read(max(min(unread, limit - unread), sources.CHUNK_BYTES))
        # To the end of the line, so that the text never ends inside a JSON token.
        rest_of_line = self._stream.readline(limit + 1)
        sources.check_document_size(len(rest_of_line))
        if added:
            self.text, self.at = "".join([self.text[self.at :], added, rest_of_line]), 0
        return bool(added)

    def find_content(self) -> bool:
        while True:
            gap = _GAP.match(self.text, self.at)
            self.move_to(gap.end() if gap else self.at)
            if self.at < len(self.text):
                return True
            if not self.grow():
                return False

    def skip(self, error: InputError) -> Document:
        following = _NEXT_DOCUMENT.search(self.text, self.at + 1)
        end = following.start() if following else len(self.text)
        skipped = Document(self.line, None, error, self.text[self.at : end])
        self.move_to(end)
        return skipped


def _explain(window: _Window, error: json.JSONDecodeError) -> InputError:
    if window.is_blank_from(error.pos) or error.msg.startswith(("Unterminated", "Invalid control")):
        return JsonSyntaxError("JSON is cut off")
    line = window.line + window.text.count("\n", window.at, error.pos)
    where = f"{error.msg} at line {line}, column {error.colno}"
    return JsonSyntaxError(f"JSON is cut off or invalid ({where})")
