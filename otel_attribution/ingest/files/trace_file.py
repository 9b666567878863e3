"""Read the spans of one file, in any format of docs/reference/file-formats.md."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from otel_attribution._internal.errors import InputError, Warn
from otel_attribution.ingest.files import json_stream
from otel_attribution.ingest.files.formats import protobuf, spans_in
from otel_attribution.ingest.files.problems import FileProblems, as_warning
from otel_attribution.ingest.files.source import display_name, open_source
from otel_attribution.ingest.files.spool import Batch
from otel_attribution.otlp import fields

_TRACE_ID_FIELD = re.compile(r'"trace_?id"\s*:\s*"([^"]{1,40})"', re.IGNORECASE)


def read_batches(path: Path, warn: Warn, damaged: dict[str, str]) -> Iterator[Batch]:
    """The file's problems are warnings if it holds spans; otherwise the first is raised.

    `damaged` gets a warning for each trace that is known to have lost something, by its id.
    """
    name = display_name(path)
    problems, has_spans = FileProblems(name), False
    try:
        source = open_source(path, problems.add)
        if json_stream.is_text(source):
            batches = (
                _json_batch(document, f"{name} line {document.line}", damaged)
                for document in json_stream.read_documents(source)
            )
        else:
            requests = enumerate(protobuf.requests_in(source, problems.add), start=1)
            batches = (Batch(f"{name} batch {n}", *protobuf.read(body)) for n, body in requests)
        for batch in batches:
            for problem in batch.errors:
                problems.add(problem.at(batch.place))
            if batch.spans:
                has_spans = True
                yield batch
    except InputError as error:
        raise error.at(name) from None
    if not has_spans:
        problems.add(InputError("holds no spans", "was the exporter flushed?"))
        raise problems.listed[0]
    problems.report(warn)


def _json_batch(document: json_stream.Document, place: str, damaged: dict[str, str]) -> Batch:
    errors = [document.error] if document.error else []
    spans = [] if errors else spans_in(document.value, errors.append)
    if errors:
        trace_ids = {span.trace_id for span in spans}
        for trace_id in trace_ids if len(trace_ids) == 1 else _trace_ids(document.skipped_text):
            damaged.setdefault(trace_id, as_warning(errors[0].at(place)))
    return Batch(place, spans, errors)


def _trace_ids(text: str) -> Iterator[str]:
    """The traces that are named in text that could not be parsed."""
    for written in set(_TRACE_ID_FIELD.findall(text)):
        with suppress(InputError):
            yield fields.trace_id(written)
