"""Read traces from files, folders and standard input ("-"), in any format of docs/files.md."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files import json_stream
from otel_attribution.ingest.files.formats import protobuf, spans_in
from otel_attribution.ingest.files.spool import SpanGroup, open_spool
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.otlp import fields
from otel_attribution.otlp.fields import Warn
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import TEXT_LIMIT, Trace

__all__ = ["SpanGroup", "load_traces", "read_spans", "read_traces", "to_trace", "would_read"]

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]

_MAX_WARNINGS = 10  # Of one kind, or about one file.
_CURE = "give a whole trace file, such as OTLP/JSON"
_ABOUT_SPAN = re.compile(r"span ([0-9a-f]{16})")
_TRACE_ID_FIELD = re.compile(r'"trace_?id"\s*:\s*"([^"]{1,40})"', re.IGNORECASE)


def load_traces(paths: Paths, warn: Warn, text_limit: int = TEXT_LIMIT) -> Iterator[Trace]:
    """Each trace as a tree of steps."""
    return (to_trace(group, text_limit) for group in read_traces(paths, warn))


def to_trace(group: SpanGroup, text_limit: int = TEXT_LIMIT) -> Trace:
    """The group's tree. A warning about one span, such as an orphan, is given that span's place."""
    trace = build_trace([parse_span(span, text_limit) for span in group.spans], group.warnings)
    for index, warning in enumerate(trace.warnings):
        if (named := _ABOUT_SPAN.match(warning)) and named[1] in group.places:
            trace.warnings[index] = f"{group.places[named[1]]}: {warning}"
    return trace


def read_spans(paths: Paths, warn: Warn) -> Iterator[Span]:
    """Each span once, trace by trace."""
    return (span for group in read_traces(paths, warn) for span in group.spans)


def read_traces(paths: Paths, warn: Warn) -> Iterator[SpanGroup]:
    """Each trace's spans, joined across lines and files.

    All input is read before the first trace is given, so an `AttributionError` comes before any.
    """
    roots = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    damaged: dict[str, str] = {}
    with open_spool() as spool:
        for place, spans in _all_pieces(roots, warn, damaged):
            spool.add(place, spans)
        duplicated = _Capped(warn, "traces have duplicate spans")
        for group in spool.groups():
            for warning in group.warnings:
                duplicated(warning)
            if group.trace_id in damaged:
                group.warnings.append(damaged[group.trace_id])
            yield group
        duplicated.finish()


def would_read(paths: Iterable[StrPath], target: Path) -> bool:
    """Whether an existing file is among the inputs: by name, or as a trace file in a folder."""
    for root in map(Path, paths):
        with suppress(OSError, AttributionError):
            if str(root) == json_stream.STDIN:
                found = os.path.samestat(os.fstat(0), target.stat())
            elif root.is_dir():
                inside = any(map(target.samefile, _files_in(root, _ignore)))
                found = inside and any(_File(target, _ignore, {}).pieces())
            else:
                found = target.samefile(root)
            if found:
                return True
    return False


def _ignore(_: str) -> None:
    pass


class _Capped:
    """Passes on the first few warnings of one kind, and then only how many more there were."""

    def __init__(self, warn: Warn, kind: str) -> None:
        self._warn = warn
        self._kind = kind
        self._count = 0

    def __call__(self, warning: str) -> None:
        self._count += 1
        if self._count <= _MAX_WARNINGS:
            self._warn(warning)

    def finish(self) -> None:
        if self._count > _MAX_WARNINGS:
            self._warn(f"{self._count - _MAX_WARNINGS} more {self._kind}")


def _all_pieces(
    roots: list[Path], warn: Warn, damaged: dict[str, str]
) -> Iterator[tuple[str, list[Span]]]:
    for root in roots:
        # A typing mistake should not wait for the files before it.
        if str(root) != json_stream.STDIN and not root.exists():
            raise AttributionError(f"{root}: no such file or folder; check the path")
    seen: set[Path] = set()
    found = False
    skipped = _Capped(warn, "files were skipped")
    for root in roots:
        in_folder = str(root) != json_stream.STDIN and root.is_dir()
        for path in _files_in(root, warn) if in_folder else [root]:
            if path.resolve() in seen:
                continue
            file = _File(path, warn, damaged)
            try:
                yield from file.pieces()
            except AttributionError as error:
                problem, _, cure = str(error).partition("; ")
                if not in_folder:
                    raise AttributionError(f"{problem}; {cure or _CURE}") from None
                skipped(f"skipped {'the rest of ' if file.has_spans else ''}{problem}")
            else:
                seen.add(path.resolve())
            found |= file.has_spans
    skipped.finish()
    if not found:
        names = ", ".join(map(json_stream.display_name, roots)) or "the input"
        raise AttributionError(f"no spans in {names}; give trace files, or a folder of them")


def _files_in(folder: Path, warn: Warn) -> Iterator[Path]:
    """Regular files at any depth, in name order, but not hidden ones."""
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: warn(f"skipped {error.filename}: {error.strerror}")
    ):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, paths)


class _File:
    """One file. Its problems are warnings if it holds spans; otherwise the first is its error."""

    def __init__(self, path: Path, warn: Warn, damaged: dict[str, str]) -> None:
        self.has_spans = False
        self._path = path
        self._name = json_stream.display_name(path)
        self._warn = warn
        self._damaged = damaged
        self._problems: list[tuple[str, str]] = []
        self._unlisted = 0

    def pieces(self) -> Iterator[tuple[str, list[Span]]]:
        try:
            for place, spans in self._read():
                if spans:
                    self.has_spans = True
                    yield place, spans
        except AttributionError as error:
            raise AttributionError(f"{self._name}: {error}") from None
        if not self.has_spans:
            empty = (self._name, "holds no spans; was the exporter flushed?")
            raise AttributionError(": ".join(self._problems[0] if self._problems else empty))
        for place, problem in self._problems:
            self._warn(_survived(place, problem))
        if self._unlisted:
            self._warn(f"{self._name}: {self._unlisted} more problems were passed over")

    def _read(self) -> Iterator[tuple[str, list[Span]]]:
        note_on_file = partial(self._note, self._name)
        source = json_stream.open_source(self._path, note_on_file)
        if source.encoding is None:
            for number, request in enumerate(protobuf.requests_in(source, note_on_file), start=1):
                place = f"{self._name} batch {number}"
                yield place, protobuf.read(request, partial(self._note, place))
            return
        for item in json_stream.json_documents(source, note_on_file):
            place = f"{self._name} line {item.line}"
            if isinstance(item, json_stream.Damage):
                self._note(place, item.problem)
                self._mark_traces(item.text, _survived(place, item.problem))
            else:
                yield place, self._spans_in(item.value, place)

    def _spans_in(self, document: object, place: str) -> list[Span]:
        problems: list[str] = []
        spans = spans_in(document, problems.append)
        for problem in problems:
            self._note(place, problem)
        if problems and len({span.trace_id for span in spans}) == 1:
            self._damaged.setdefault(spans[0].trace_id, _survived(place, problems[0]))
        return spans

    def _note(self, place: str, problem: str) -> None:
        if len(self._problems) < _MAX_WARNINGS:
            self._problems.append((place, problem))
        else:
            self._unlisted += 1

    def _mark_traces(self, lost_text: str, warning: str) -> None:
        """Tell the traces that are named in text that could not be parsed."""
        for written in set(_TRACE_ID_FIELD.findall(lost_text)):
            with suppress(AttributionError):
                self._damaged.setdefault(fields.trace_id(written), warning)


def _survived(place: str, problem: str) -> str:
    return f"{place}: {problem.partition('; ')[0]}; the rest was read"
