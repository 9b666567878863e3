"""Read OTLP/JSON, with the liberties that Tempo, protobuf's own printer and older versions take."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from otel_attribution._internal.errors import InputError, OnError, raise_error
from otel_attribution.otlp import fields
from otel_attribution.otlp.errors import MALFORMED, convert_each, describe, not_traces
from otel_attribution.otlp.fields import Json, text, time_ns, unsigned
from otel_attribution.schemas.span import Event, Link, Resource, Scope, Span

_OTHER_SIGNALS = {
    "resourceLogs": "logs",
    "resource_logs": "logs",
    "resourceMetrics": "metrics",
    "resource_metrics": "metrics",
    "resourceProfiles": "profiles",
}
_SCALARS: dict[str, Callable[[Any], Any]] = {
    "stringValue": text,
    "intValue": fields.integer,
    "doubleValue": float,
    "boolValue": fields.boolean,
    "bytesValue": fields.from_base64,
}
_UNDERSCORE = re.compile(r"_([a-z])")


def spans_from_json(request: bytes | str | Json, on_error: OnError = raise_error) -> list[Span]:
    """The spans of one export request, parsed or not.

    A malformed request raises `InputError`. `on_error` gets the error of each span that is left
    out, and the `UnknownEnumError` of one that is kept.
    """
    try:
        document = json.loads(request) if isinstance(request, bytes | str) else request
        return _spans(document, on_error)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise InputError("JSON is nested too deeply") from None
    except MALFORMED as error:
        raise describe(error, "OTLP request") from None


def attributes_from_json(pairs: Any) -> dict[str, Any]:
    """From OTLP's list of keys and typed values, outside a request."""
    return _attributes(_camel_case(pairs))


def check_signal(document: Json) -> None:
    """Raise if the document holds logs, metrics or profiles."""
    for key, signal in _OTHER_SIGNALS.items():
        if key in document:
            raise not_traces(signal)


def _spans(request: Json, on_error: OnError) -> list[Span]:
    if "resource_spans" in request:
        request = _camel_case(request)
    batches = request.get("resourceSpans") or request.get("batches") or ()
    if not batches:
        check_signal(request)
    spans: list[Span] = []
    for batch in batches:
        resource = _resource(batch)
        for group in batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans") or ():
            convert = partial(_span, resource, _scope(group), on_error)
            spans += convert_each(group.get("spans") or (), convert, on_error)
    return spans


def _camel_case(value: Any) -> Any:
    # Safe throughout: in OTLP/JSON every key is a field's name, and users' keys are values.
    if isinstance(value, dict):
        return {
            _UNDERSCORE.sub(lambda match: match[1].upper(), key): _camel_case(item)
            for key, item in value.items()
        }
    return [_camel_case(item) for item in value] if isinstance(value, list) else value


def _resource(batch: Json) -> Resource:
    resource = batch.get("resource") or {}
    return Resource(
        _attributes(resource.get("attributes")), text(batch.get("schemaUrl")), _dropped(resource)
    )


def _scope(group: Json) -> Scope:
    scope = group.get("scope") or group.get("instrumentationLibrary") or {}
    return Scope(
        name=text(scope.get("name")),
        version=text(scope.get("version")),
        attributes=_attributes(scope.get("attributes")),
        schema_url=text(group.get("schemaUrl")),
        dropped_attributes=_dropped(scope),
    )


def _span(resource: Resource, scope: Scope, on_error: OnError, span: Json) -> Span:
    get = span.get
    start, flags = time_ns(get("startTimeUnixNano")), unsigned(get("flags"))
    status = get("status") or {}
    return Span(
        trace_id=fields.trace_id(get("traceId")),
        span_id=fields.span_id(get("spanId")),
        parent_id=fields.parent_id(get("parentSpanId")),
        name=text(get("name")),
        start_ns=start,
        end_ns=fields.end_ns(start, time_ns(get("endTimeUnixNano"))),
        attributes=_attributes(get("attributes")),
        events=tuple(map(_event, get("events") or ())),
        status=fields.status(status.get("code"), on_error),
        status_message=text(status.get("message")),
        parent_is_remote=flags & fields.REMOTE_PARENT == fields.REMOTE_PARENT,
        kind=fields.kind(get("kind"), on_error),
        links=tuple(map(_link, get("links") or ())),
        resource=resource,
        scope=scope,
        trace_state=text(get("traceState")),
        flags=flags,
        dropped_attributes=_dropped(span),
        dropped_events=unsigned(get("droppedEventsCount")),
        dropped_links=unsigned(get("droppedLinksCount")),
    )


def _event(event: Json) -> Event:
    return Event(
        name=text(event.get("name")),
        time_ns=time_ns(event.get("timeUnixNano")),
        attributes=_attributes(event.get("attributes")),
        dropped_attributes=_dropped(event),
    )


def _link(link: Json) -> Link:
    return Link(
        *fields.link_ids(link.get("traceId"), link.get("spanId")),
        attributes=_attributes(link.get("attributes")),
        trace_state=text(link.get("traceState")),
        flags=unsigned(link.get("flags")),
        dropped_attributes=_dropped(link),
    )


def _dropped(owner: Json) -> int:
    return unsigned(owner.get("droppedAttributesCount"))


def _attributes(pairs: Any, depth: int = 0) -> dict[str, Any]:
    return {text(pair.get("key")): _value(pair.get("value"), depth) for pair in pairs or ()}


def _value(value: Json | None, depth: int) -> Any:
    for kind, content in (value or {}).items():
        if content is None:
            continue
        if convert := _SCALARS.get(kind):
            return convert(content)
        if kind == "arrayValue":
            fields.check_depth(depth + 1)
            return [_value(item, depth + 1) for item in content.get("values") or ()]
        if kind == "kvlistValue":
            fields.check_depth(depth + 1)
            return _attributes(content.get("values"), depth + 1)
    return None
