"""Read traces from files, folders and standard input ("-")."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from otel_attribution._internal.errors import AttributionError, InputError, Warn
from otel_attribution.ingest.files.problems import MAX_WARNINGS
from otel_attribution.ingest.files.source import STDIN, display_name
from otel_attribution.ingest.files.spool import Batch, SpanGroup, group_by_trace
from otel_attribution.ingest.files.trace_file import read_batches
from otel_attribution.ingest.parsed_span import FirstCalls, parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.schemas.attributes import RECORDING_SCOPE
from otel_attribution.schemas.steps import TEXT_LIMIT, Trace

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


def load_traces(paths: Paths, warn: Warn, text_limit: int = TEXT_LIMIT) -> Iterator[Trace]:
    """Each trace as a tree of steps."""
    return (to_trace(group, text_limit) for group in read_traces(paths, warn))


def to_trace(group: SpanGroup, text_limit: int = TEXT_LIMIT) -> Trace:
    """The group's tree. A warning about one span, such as an orphan, is given that span's place."""
    first_calls: FirstCalls = {}
    spans = [parse_span(span, text_limit, first_calls) for span in group.spans]
    trace = build_trace(spans, group.warnings, group.places)
    if any(span.scope == RECORDING_SCOPE for span in spans):
        for run in trace.runs:
            run.redacted = True
    return trace


def read_traces(paths: Paths, warn: Warn) -> Iterator[SpanGroup]:
    """Each trace's spans, joined across lines and files.

    All input is read before the first trace is given, so an `AttributionError` comes before any.
    """
    roots = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    damaged: dict[str, str] = {}
    with _capped(warn, "traces have duplicate spans") as duplicated:
        for group in group_by_trace(_all_batches(roots, warn, damaged)):
            for warning in group.warnings:
                duplicated(warning)
            if group.trace_id in damaged:
                group.warnings.append(damaged[group.trace_id])
            yield group


def would_read(paths: Iterable[StrPath], target: Path) -> bool:
    """Whether an existing file is among the inputs: by name, or as a trace file in a folder."""
    for root in map(Path, paths):
        with suppress(OSError, AttributionError):
            if str(root) == STDIN:
                found = os.path.samestat(os.fstat(0), target.stat())
            elif root.is_dir():
                inside = any(map(target.samefile, _files_in(root, lambda _: None)))
                found = inside and any(read_batches(target, lambda _: None, {}))
            else:
                found = target.samefile(root)
            if found:
                return True
    return False


@contextmanager
def _capped(warn: Warn, kind: str) -> Iterator[Warn]:
    """Passes on the first few warnings of one kind, and then only how many more there were."""
    numbers = count()
    yield lambda warning: warn(warning) if next(numbers) < MAX_WARNINGS else None
    if (unlisted := next(numbers) - MAX_WARNINGS) > 0:
        warn(f"{unlisted} more {kind}")


def _all_batches(roots: list[Path], warn: Warn, damaged: dict[str, str]) -> Iterator[Batch]:
    for root in roots:
        # A typing mistake should not wait for the files before it.
        if str(root) != STDIN and not root.exists():
            raise AttributionError(f"{root}: no such file or folder; check the path")
    seen: set[Path] = set()
    found = False
    with _capped(warn, "files were skipped") as skipped:
        for root in roots:
            in_folder = str(root) != STDIN and root.is_dir()
            for path in _files_in(root, warn) if in_folder else [root]:
                if path.resolve() in seen:
                    continue
                has_spans = False
                try:
                    for batch in read_batches(path, warn, damaged):
                        found = has_spans = True
                        yield batch
                    seen.add(path.resolve())
                except InputError as error:
                    if not in_folder:
                        error.hint = error.hint or "give a whole trace file, such as OTLP/JSON"
                        raise
                    what = f"the rest of {error.place}" if has_spans else error.place
                    skipped(f"skipped {what}: {error.problem}")
    if not found:
        names = ", ".join(map(display_name, roots)) or "the input"
        raise AttributionError(f"no spans in {names}; give trace files, or a folder of them")


def _files_in(folder: Path, warn: Warn) -> Iterator[Path]:
    """Regular files at any depth, in name order, but not hidden ones."""
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: warn(f"skipped {error.filename}: {error.strerror}")
    ):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, paths)
