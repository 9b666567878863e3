"""The SDK's spans as plain data."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from opentelemetry.sdk.resources import Resource as SdkResource
from opentelemetry.sdk.trace import Event as SdkEvent
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import INVALID_SPAN_CONTEXT
from opentelemetry.trace import Link as SdkLink

from otel_attribution._internal.sdk import (
    dropped_counts,
    events_and_links,
    fields_of,
    plain_attributes,
)
from otel_attribution.schemas.attributes import FEEDBACK_SPAN_NAME
from otel_attribution.schemas.span import Attributes, Event, Link, Resource, Scope, Span, Status

# OTLP's span flags: whether the parent is known to be local or remote, and that it is remote.
_HAS_IS_REMOTE = 0x100
_IS_REMOTE = 0x200
_STATUSES = tuple(Status)
_CACHED_ORIGINS = 8

_origins: dict[tuple[int, int], tuple[tuple[Resource, Scope], object]] = {}


def ids_of(span: ReadableSpan) -> tuple[str, str, str | None, bool]:
    """The ids of its trace, itself and its parent, and whether that parent is absent or remote."""
    context, parent = span.context or INVALID_SPAN_CONTEXT, span.parent
    parent_id = _hex(parent.span_id, 16) if parent and parent.is_valid else None
    is_root = parent is None or parent_id is None or parent.is_remote
    return _hex(context.trace_id, 32), _hex(context.span_id, 16), parent_id, is_root


def is_feedback(span: ReadableSpan) -> bool:
    return span.name == FEEDBACK_SPAN_NAME


def has_error(span: ReadableSpan) -> bool:
    return not span.status.is_ok


@lru_cache(256)  # Each id is asked for several times, and shared strings are quick to look up.
def _hex(number: int, digits: int) -> str:
    return f"{number:x}".zfill(digits)


def from_sdk(span: ReadableSpan) -> Span:
    """Convert an ended span, or take a snapshot of an open one."""
    trace_id, span_id, parent_id, is_root = ids_of(span)
    is_remote = is_root and parent_id is not None
    name, start_ns, end_ns, status, kind, context, resource, scope = fields_of(span)
    trace_state = (context or INVALID_SPAN_CONTEXT).trace_state
    resource, scope = _origin(resource, scope)
    events, links = events_and_links(span)
    return Span(  # By position: so many keywords would double the cost.
        trace_id,
        span_id,
        parent_id,
        name,
        start_ns or 0,
        end_ns,
        _plain(plain_attributes(span) if type(span) is ReadableSpan else span.attributes),
        tuple(map(_event, events)) if events else (),
        _STATUSES[status.status_code._value_],
        status.description or "",
        is_remote,
        kind._value_ + 1,  # OTLP keeps 0 for "unspecified".
        tuple(map(_link, links)) if links else (),
        resource,
        scope,
        trace_state.to_header() if trace_state else "",
        _flags(is_remote),
        *dropped_counts(span),
    )


def _origin(resource: SdkResource, scope: InstrumentationScope | None) -> tuple[Resource, Scope]:
    """Converted once for all the spans of a tracer. By identity, as the SDK's hashes are slow."""
    known = _origins.get(key := (id(resource), id(scope)))
    if known is None:
        if len(_origins) >= _CACHED_ORIGINS:
            _origins.clear()
        plain = Resource(_plain(resource.attributes), resource.schema_url), _scope(scope)
        known = _origins[key] = plain, (resource, scope)  # Kept, so that no id is used again.
    return known[0]


def _scope(scope: InstrumentationScope | None) -> Scope:
    if scope is None:
        return Scope()
    return Scope(scope.name, scope.version or "", scope.attributes or {}, scope.schema_url or "")


def _event(event: SdkEvent) -> Event:
    return Event(event.name, event.timestamp, _plain(event.attributes), event.dropped_attributes)


def _link(link: SdkLink) -> Link:
    context = link.context
    return Link(
        trace_id=f"{context.trace_id:032x}",
        span_id=f"{context.span_id:016x}",
        attributes=_plain(link.attributes),
        trace_state=context.trace_state.to_header(),
        flags=_flags(context.is_remote),
        dropped_attributes=link.dropped_attributes,
    )


def _flags(remote: bool) -> int:
    return _HAS_IS_REMOTE | (_IS_REMOTE if remote else 0)


def _plain(attributes: Mapping[str, Any] | None) -> Attributes:
    # The SDK's containers copy themselves in one step; `dict()` would call Python for each key.
    copy = getattr(attributes, "copy", None)
    return copy() if copy else dict(attributes or {})
