"""An output file that appears only when it is whole, from a draft that outlives an interruption."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import TextIO

from otel_attribution._internal.errors import AttributionError, InputError
from otel_attribution._internal.files import atomic_write
from otel_attribution.exporters.otlp_file import write_spans
from otel_attribution.fetching.query import Window
from otel_attribution.otlp import spans_from_json
from otel_attribution.schemas.span import Span


class ResumableFile:
    """`source` is all that tells one download from another, but for the time range."""

    def __init__(self, path: Path, source: object) -> None:
        self._path = Path(os.path.realpath(path))
        if path.exists() and not os.access(path, os.W_OK):
            raise AttributionError(f"cannot write {path}: it is read-only; choose another path")
        if not self._path.parent.is_dir():
            raise AttributionError(f"cannot write {path}; create its folder first")
        digest = hashlib.sha256(json.dumps(source, sort_keys=True).encode()).hexdigest()[:8]
        # Hidden, so that it is not read as an input from the same folder.
        self.draft = self._path.with_name(f".{self._path.name}.{digest}.partial")

    @contextmanager
    def writing(self, window: Window, seen: set[str]) -> Iterator[TextIO]:
        """Adds to `seen` the traces that an earlier attempt kept."""
        with atomic_write(self.draft) as stream:
            for spans in self._kept():
                first, last = min(s.start_ns for s in spans), max(s.end_ns or 0 for s in spans)
                if first <= window.end * 1000 and last >= window.start * 1000:
                    write_spans(stream, spans)
                    seen.add(spans[0].trace_id)
        try:
            if self._path.exists():
                shutil.copymode(self._path, self.draft)
            with self.draft.open("a", encoding="utf-8", newline="\n") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if not self.draft.stat().st_size and self._path.exists() and self._path.stat().st_size:
                raise AttributionError(f"no trace was found, so {self._path} is left as it was")
            self.draft.replace(self._path)
        finally:
            if self.draft.exists() and not self.draft.stat().st_size:
                self.draft.unlink()

    def _kept(self) -> Iterator[list[Span]]:
        """All but the last trace, which may have been cut short."""
        previous = None
        for _, spans in groupby(self._kept_spans(), lambda span: span.trace_id):
            if previous:
                yield previous
            previous = list(spans)

    def _kept_spans(self) -> Iterator[Span]:
        with suppress(FileNotFoundError, InputError), self.draft.open("rb") as lines:
            for line in lines:
                yield from spans_from_json(line)
