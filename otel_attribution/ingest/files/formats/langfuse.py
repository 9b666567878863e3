"""Langfuse's trace download, and its API's traces and observations, as its SDK's spans."""

import json
from collections.abc import Iterator
from typing import Any

from otel_attribution._internal.errors import OnError
from otel_attribution.ingest.dialects import langfuse as keys
from otel_attribution.ingest.dialects.evaluations import evaluation_event
from otel_attribution.ingest.files.formats import loose_fields as loose
from otel_attribution.ingest.values import as_list, as_object, first, unquoted
from otel_attribution.otlp import fields
from otel_attribution.otlp.errors import convert_each
from otel_attribution.otlp.fields import Json, plain_attributes, text
from otel_attribution.schemas.span import Event, Resource, Scope, Span, Status

# Where Langfuse keeps what an OpenTelemetry span had beside its content.
_SPAN_PARTS = ("attributes", "resourceAttributes", "scope")


def matches(document: Json) -> bool:
    return any(map(_is_observation, _observations(document)))


def read(document: Json, on_error: OnError) -> list[Span]:
    spans = list(convert_each(_observations(document), _span, on_error))
    trace = as_object(document.get("trace")) or document
    if not (spans and trace.get("id") and first(document, "observations", "trace")):
        return spans
    roots = [span for span in spans if span.parent_id is None]
    if len(roots) > 1:  # The trace itself was the top of the run, as in the older SDKs.
        top = _trace_span(trace, roots)
        for root in roots:
            root.parent_id = top.span_id
        spans, roots = [top, *spans], [top]
    for root in roots:
        root.events = tuple(_evaluations(trace, root))
        if session := trace.get("sessionId"):
            root.attributes = {"session.id": session, **root.attributes}
    return spans


def _observations(document: Json) -> list[Any]:
    # A download lists them twice, and only the outer list has their content.
    listed = first(document, "observations", "data")
    listed = listed or as_object(document.get("trace")).get("observations")
    return listed if isinstance(listed, list) else [document]


def _is_observation(record: Any) -> bool:
    names = loose.by_plain_name(record).keys()
    return {"id", "type", "starttime"} <= names and bool(names & {"parentobservationid", "level"})


def _span(record: Json) -> Span:
    observation = loose.by_plain_name(dict(record))
    metadata = as_object(unquoted(observation.get("metadata")))
    sent, resource, scope = (as_object(metadata.get(part)) for part in _SPAN_PARTS)
    kind = text(observation.get("type")).strip().lower()
    own = {
        keys.TYPE: kind,
        keys.INPUT: _content(observation.get("input")),
        keys.OUTPUT: _content(observation.get("output")),
        keys.MODEL: first(observation, "model", "providedmodelname"),
        keys.USAGE: _content(_usage(observation)),
        keys.METADATA: _content({k: metadata[k] for k in metadata if k not in _SPAN_PARTS} or None),
        "session.id": observation.get("sessionid"),
    }
    start = loose.time_ns(observation["starttime"])
    end = start if kind == "event" else loose.time_ns(observation.get("endtime"))
    has_failed = text(observation.get("level")).strip().upper() == "ERROR"
    return Span(
        trace_id=loose.trace_id(observation.get("traceid")),
        span_id=loose.span_id(observation.get("id")),
        parent_id=loose.parent_id(observation.get("parentobservationid")),
        name=text(observation.get("name")),
        start_ns=start,
        end_ns=fields.end_ns(start, end),
        attributes=plain_attributes(sent) | {k: v for k, v in own.items() if v is not None},
        status=Status.ERROR if has_failed else Status.UNSET,
        status_message=text(observation.get("statusmessage")) if has_failed else "",
        resource=Resource(plain_attributes(resource)),
        scope=Scope(text(scope.get("name")), text(scope.get("version"))),
    )


def _usage(observation: Json) -> Json | None:
    """Langfuse writes zeros where no usage was recorded."""
    older = {
        "input": first(observation, "inputusage", "prompttokens"),
        "output": first(observation, "outputusage", "completiontokens"),
    }
    for usage in (observation.get("usagedetails"), observation.get("usage"), older):
        if any(as_object(usage).get(key) for key in as_object(usage) if key != "unit"):
            return as_object(usage)
    return None


def _content(value: Any) -> str | None:
    value = unquoted(value)  # A download may hold a value's JSON, or the JSON of that.
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _trace_span(trace: Json, beneath: list[Span]) -> Span:
    shared = {key: trace.get(key) for key in ("name", "input", "output")}
    start = min(span.start_ns for span in beneath)
    ids = {"id": f"trace {trace['id']}", "traceId": beneath[0].trace_id}
    top = _span(shared | ids | {"type": "span", "startTime": start})
    top.end_ns = max(span.end_ns or span.start_ns for span in beneath)
    top.resource = beneath[0].resource
    return top


def _evaluations(trace: Json, root: Span) -> Iterator[Event]:
    """The scores of the whole trace. One on an observation is about that step alone."""
    for score in map(as_object, as_list(trace.get("scores"))):
        if score.get("name") and not score.get("observationId"):
            is_label = score.get("dataType") == "CATEGORICAL"  # Its number is only an index.
            yield evaluation_event(
                root.end_ns or root.start_ns,
                name=score["name"],
                score=None if is_label else score.get("value"),
                label=score.get("stringValue"),
            )
