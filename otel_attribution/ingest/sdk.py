"""The SDK's spans as plain data."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import INVALID_SPAN_CONTEXT
from opentelemetry.trace import Link as SdkLink

from otel_attribution.schemas.span import Attributes, Event, Link, Resource, Scope, Span, Status

# OTLP's span flags: whether the parent is known to be local or remote, and that it is remote.
_HAS_IS_REMOTE = 0x100
_IS_REMOTE = 0x200


def from_sdk(span: ReadableSpan) -> Span:
    """Convert an ended span, or take a snapshot of an open one."""
    context = span.context or INVALID_SPAN_CONTEXT
    parent = span.parent if span.parent and span.parent.is_valid else None
    remote = parent is not None and parent.is_remote
    scope = span.instrumentation_scope
    return Span(
        trace_id=f"{context.trace_id:032x}",
        span_id=f"{context.span_id:016x}",
        parent_id=f"{parent.span_id:016x}" if parent else None,
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time,
        attributes=_plain(span.attributes),
        events=tuple(
            Event(event.name, event.timestamp, _plain(event.attributes), event.dropped_attributes)
            for event in span.events
        ),
        status=Status(span.status.status_code.value),
        status_message=span.status.description or "",
        parent_is_remote=remote,
        kind=span.kind.value + 1,  # OTLP keeps 0 for "unspecified".
        links=tuple(map(_link, span.links)),
        resource=Resource(span.resource.attributes, span.resource.schema_url),
        scope=Scope(scope.name, scope.version or "", scope.attributes or {}, scope.schema_url or "")
        if scope
        else Scope(),
        trace_state=context.trace_state.to_header() if context.trace_state else "",
        flags=_flags(remote),
        dropped_attributes=span.dropped_attributes,
        dropped_events=span.dropped_events,
        dropped_links=span.dropped_links,
    )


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
