"""Write OTLP/JSON as its specification asks: hex ids, enums as numbers, 64-bit integers as text.

protobuf's `json_format` takes over three times as long, which recording would pay in the app's
process, and writes ids in base64.
"""

import base64
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.otlp.layout import INT64, ScopeSpans, by_resource_and_scope, span_flags
from otel_attribution.schemas.span import Attributes, Event, Link, Resource, Scope, Span


def spans_to_json(spans: Iterable[Span]) -> dict[str, Any]:
    """One export request, ready for `json.dumps`."""
    return {"resourceSpans": [_batch(*batch) for batch in by_resource_and_scope(spans)]}


def _message(**fields: Any) -> dict[str, Any]:
    """Leave out the fields that hold their default, as protobuf does."""
    return {
        name: repair_surrogates(value) if isinstance(value, str) else value
        for name, value in fields.items()
        if value
    }


def _with_attributes(
    owner: Resource | Scope | Span | Event | Link, **fields: Any
) -> dict[str, Any]:
    return _message(
        **fields,
        attributes=_pairs(owner.attributes),
        droppedAttributesCount=owner.dropped_attributes,
    )


def _batch(resource: Resource, scopes: list[ScopeSpans]) -> dict[str, Any]:
    groups = [
        {
            "scope": _with_attributes(scope, name=scope.name, version=scope.version),
            **_message(spans=list(map(_span, spans)), schemaUrl=scope.schema_url),
        }
        for scope, spans in scopes
    ]
    return {
        "resource": _with_attributes(resource),
        **_message(scopeSpans=groups, schemaUrl=resource.schema_url),
    }


def _span(span: Span) -> dict[str, Any]:
    message = _with_attributes(
        span,
        traceId=span.trace_id,
        spanId=span.span_id,
        parentSpanId=span.parent_id,
        name=span.name,
        kind=int(span.kind),
        startTimeUnixNano=str(span.start_ns),
        endTimeUnixNano=str(span.end_ns or 0),
        traceState=span.trace_state,
        flags=span_flags(span),
    )
    if span.events or span.links or span.dropped_events or span.dropped_links:
        message |= _message(
            events=[
                _with_attributes(event, name=event.name, timeUnixNano=str(event.time_ns))
                for event in span.events
            ],
            droppedEventsCount=span.dropped_events,
            links=list(map(_link, span.links)),
            droppedLinksCount=span.dropped_links,
        )
    message["status"] = _message(code=int(span.status), message=span.status_message)
    return message


def _link(link: Link) -> dict[str, Any]:
    return _with_attributes(
        link,
        traceId=link.trace_id,
        spanId=link.span_id,
        traceState=link.trace_state,
        flags=link.flags,
    )


def _pairs(attributes: Attributes) -> list[dict[str, Any]]:
    return [{"key": repair_surrogates(str(k)), "value": _value(v)} for k, v in attributes.items()]


def _value(value: object) -> dict[str, Any]:
    match value:
        case str():
            return {"stringValue": repair_surrogates(value)}
        case bool():
            return {"boolValue": value}
        case int() if int(value) in INT64:
            return {"intValue": str(int(value))}
        case float():
            # json.dumps spells NaN and Infinity as protobuf does, which wants them quoted.
            return {"doubleValue": value if math.isfinite(value) else json.dumps(value)}
        case bytes():
            return {"bytesValue": base64.b64encode(value).decode()}
        case Mapping():
            return {"kvlistValue": {"values": _pairs(value)}}
        case Sequence():
            return {"arrayValue": {"values": list(map(_value, value))}}
    return {} if value is None else _value(str(value))
