"""A trace's own spans with our attributes on them, and those as a line of OTLP/JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TextIO

from otel_attribution._internal.batching import batched
from otel_attribution.exporters.attributes import Values, span_attributes
from otel_attribution.otlp import spans_to_json
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span

# By name and not by prefix: an app may keep attributes of its own under "attribution.".
_OURS = frozenset(
    value
    for name, value in vars(names).items()
    if name.isupper() and not name.endswith("_EVENT") and str(value).startswith("attribution.")
    if not name.startswith("FEEDBACK_")  # The app's word, and no verdict.
) - {names.SYNTHETIC}
# A longer trace takes several lines, to keep each well under what readers accept.
_SPANS_PER_LINE = 512


def with_verdicts(spans: Iterable[Span], analysis: Analysis) -> list[Span]:
    """Copies of the spans, on which this analysis replaces any earlier one."""
    added = span_attributes(analysis)
    return [_with(span, added.get(span.span_id, {})) for span in spans]


def _with(span: Span, values: Values) -> Span:
    kept = {key: value for key, value in span.attributes.items() if key not in _OURS}
    return replace(span, attributes=kept | values)


def json_requests(spans: Sequence[Span]) -> Iterator[dict[str, Any]]:
    """One for each line of a file."""
    return map(spans_to_json, batched(spans, _SPANS_PER_LINE))


def write_spans(stream: TextIO, spans: Sequence[Span]) -> None:
    for request in json_requests(spans):
        stream.write(json.dumps(request, separators=(",", ":"), allow_nan=False) + "\n")
