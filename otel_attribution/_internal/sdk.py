"""All access to the private state of OpenTelemetry's SDK, and of the vendors' SDKs built on it.

A test keeps it out of other modules.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from types import ModuleType, SimpleNamespace
from typing import Any, Protocol

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, attach, set_value
from opentelemetry.sdk.trace import Event, ReadableSpan, Span, SynchronousMultiSpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Link, SpanContext, TraceFlags

from otel_attribution._internal.garbage import untrack

# For the app's thread, where each Python call, a property's too, adds 1 or 2% to a span's cost.
# They raise AttributeError for a span that the SDK's tracer did not make.
context_of = attrgetter("_context")
contents_of = attrgetter(
    "_attributes._dict", "_events._dq", "_links._dq", "_name", "_status._description"
)

_READ_FIELDS = "name start_time end_time status kind context resource instrumentation_scope".split()
_DROPPED = ("dropped_attributes", "dropped_events", "dropped_links")
_own_fields = attrgetter(*(f"_{name}" for name in _READ_FIELDS))
_public_fields = attrgetter(*_READ_FIELDS)

_SPAN_PROPERTIES = """name context parent resource attributes events links kind status start_time
    end_time instrumentation_scope""".split()
# From a stock processor to its exporter, from the adapter to its processor, and from ours to its.
_INNER_LAYERS = ("span_exporter", "_attribution_processor", "_first_exporter")
# Where the OTLP/HTTP exporter keeps its `requests` session, by SDK version.
_SESSION_PATHS = ("_session", "_client._transport._session")


def plain_attributes(owner: Any) -> Mapping[str, Any]:
    """The dict inside the SDK's container, which would call Python for each key. Do not edit it."""
    attributes = owner._attributes
    return getattr(attributes, "_dict", attributes) or {}


def fields_of(span: Any) -> tuple[Any, ...]:
    """Those in `_READ_FIELDS`. A subclass may override a property, so only ours skip them."""
    fields: tuple[Any, ...] = (_own_fields if type(span) in _PLAIN else _public_fields)(span)
    return fields


def dropped_counts(span: Any) -> tuple[int, int, int]:
    """Of attributes, events and links. The properties each ask an abstract class, which is slow."""
    if type(span) is not ReadableSpan:
        return span.dropped_attributes, span.dropped_events, span.dropped_links
    return (
        getattr(span._attributes, "dropped", 0),
        getattr(span._events, "dropped", 0),
        getattr(span._links, "dropped", 0),
    )


def events_and_links(span: Any) -> tuple[Sequence[Event], Sequence[Link]]:
    """Without the SDK's locks where we can: a child that inherited one held would hang on it."""
    if type(span) in _PLAIN or isinstance(span, Span):
        events, links = span._events, span._links
        return tuple(getattr(events, "_dq", events)), tuple(getattr(links, "_dq", links))
    return span.events, span.links


class SpanCopy(ReadableSpan):
    """Takes over the original's fields, because the constructor would zero its dropped counts."""

    dropped_attributes = dropped_events = dropped_links = 0

    def __init__(self, original: ReadableSpan) -> None:
        if type(original) is ReadableSpan:
            vars(self).update(vars(original))
        else:  # It may wrap another span, or override a property to mask a secret.
            super().__init__("", resource=original.resource)
            vars(self).update(vars(original))
            self.replace(**{name: getattr(original, name) for name in _SPAN_PROPERTIES})
        self.dropped_attributes, self.dropped_events, self.dropped_links = dropped_counts(original)

    def replace(self, **properties: object) -> None:
        for name, value in properties.items():
            setattr(self, "_" + name, value)


_PLAIN = (ReadableSpan, SpanCopy)


class PackedSpan(dict[str, Any]):
    """An ended span's fields. The span itself is 11 objects for the garbage collector to visit."""

    __slots__ = ()


def pack(span: Any) -> Any:
    """A `PackedSpan`, or the span itself if the SDK's tracer did not make it."""
    if type(span) is not ReadableSpan or type(context := span._context) is not SpanContext:
        return span
    fields = PackedSpan(vars(span))
    fields["_attributes"] = plain_attributes(span)
    fields["_events"], fields["_links"] = events_and_links(span)
    fields["_context"] = context[0], context[1], context[2], int(context[3])
    fields["_trace_state"] = context[4]
    fields.update(zip(_DROPPED, dropped_counts(span), strict=False))
    untrack(fields)
    return fields


def unpack(span: Any) -> Any:
    """For a `PackedSpan`, a new `SpanCopy`; anything else as it is."""
    if type(span) is not PackedSpan:
        return span
    copy = SpanCopy.__new__(SpanCopy)
    fields = copy.__dict__ = dict(span)
    trace_id, span_id, is_remote, flags = fields["_context"]
    state = fields.pop("_trace_state")
    fields["_context"] = SpanContext(trace_id, span_id, is_remote, TraceFlags(flags), state)
    return copy


def origin_of(span: Any) -> tuple[int, int, Any, Any, Any]:
    """The trace's id, flags and state, the resource and the scope, of a span packed or not."""
    if type(span) is PackedSpan:
        trace_id, _, _, flags = span["_context"]
        state = span["_trace_state"]
        return trace_id, flags, state, span["_resource"], span["_instrumentation_scope"]
    context = span.context
    trace = context.trace_id, context.trace_flags, context.trace_state
    return *trace, span.resource, span.instrumentation_scope


def suppress_instrumentation() -> None:
    """For the rest of the current context."""
    attach(set_value(_SUPPRESS_INSTRUMENTATION_KEY, True))


def logs_api() -> ModuleType:
    # The module lost its underscore in 1.46, and the old name warns.
    return import_module(f"opentelemetry.{'logs' if find_spec('opentelemetry.logs') else '_logs'}")


def processors_of(owner: object) -> tuple[Any, ...]:
    """The span processors of a provider, or of the provider that made a live span."""
    group = getattr(owner, "_active_span_processor", getattr(owner, "_span_processor", None))
    return tuple(getattr(group, "_span_processors", ()))


def replace_processor(provider: Any, old: object, new: object) -> None:
    processors = tuple(new if each is old else each for each in processors_of(provider))
    provider._active_span_processor._span_processors = processors


def layers(processor: object) -> Iterator[Any]:
    """A processor, and all that it wraps down to the exporter that sends."""
    yield processor
    for name in _INNER_LAYERS:
        if (inner := getattr(processor, name, None)) is not None:
            yield (processor := inner)


def endpoint_of(exporter: object) -> object:
    return getattr(exporter, "_endpoint", None)


def reconnect(exporter: object) -> None:
    """Give an OTLP exporter new connections."""
    if open_channel := getattr(exporter, "_initialize_channel_and_stub", None):
        open_channel()
    for path in _SESSION_PATHS:
        session: Any = exporter
        for name in path.split("."):
            session = getattr(session, name, None)
        for adapter in getattr(session, "adapters", {}).values():
            # Unpickling builds new pools, without the locks that the parent may have held.
            if hasattr(adapter, "poolmanager"):
                adapter.__setstate__(adapter.__getstate__())


def set_ended_attributes(wrapper: Any, attributes: Mapping[str, str]) -> None:
    """On the SDK span inside one of MLflow's, past its limit and although it has ended."""
    wrapper._span._attributes._dict.update(attributes)


def sequential_processors(owner: object) -> tuple[Any, ...]:
    """The processors of a provider or a group, if it calls them in order on the caller's thread."""
    owner = getattr(owner, "provider", owner)  # Logfire's provider is a proxy.
    group = getattr(owner, "_active_span_processor", owner)
    return group._span_processors if isinstance(group, SynchronousMultiSpanProcessor) else ()


class Diversion(Protocol):
    """Stands in for a stock processor's queue."""

    def emit(self, span: ReadableSpan) -> None: ...

    def force_flush(self, timeout_millis: int | None = None) -> bool: ...

    def shutdown(self) -> None: ...


class BatchStage:
    """A `BatchSpanProcessor`'s queue and exporter, which come after any filter in a subclass."""

    _METHODS = ("emit", "force_flush", "shutdown")

    def __init__(self, processor: Any) -> None:
        self._batch = processor._batch_processor
        self.exporter: SpanExporter = self._batch._exporter
        self.emit, self.force_flush = self._batch.emit, self._batch.force_flush
        self.shutdown = self._batch.shutdown

    @property
    def export_lock(self) -> AbstractContextManager[object]:
        lock: AbstractContextManager[object] = self._batch._export_lock  # A fork replaces it.
        return lock

    def divert(self, to: Diversion) -> None:
        vars(self._batch).update({name: getattr(to, name) for name in self._METHODS})

    def restore(self) -> None:
        for name in self._METHODS:
            vars(self._batch).pop(name, None)


class SimpleStage:
    """The same for a `SimpleSpanProcessor`, which has an exporter and no queue."""

    export_lock = nullcontext()

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        self.exporter: SpanExporter = processor.span_exporter
        self.force_flush, self.shutdown = processor.force_flush, self.exporter.shutdown

    def emit(self, span: ReadableSpan) -> None:
        self.exporter.export([span])

    def divert(self, to: Diversion) -> None:
        self._processor.span_exporter = SimpleNamespace(
            export=lambda spans: to.emit(*spans), force_flush=to.force_flush, shutdown=to.shutdown
        )

    def restore(self) -> None:
        self._processor.span_exporter = self.exporter


def last_stage(processor: Any) -> BatchStage | SimpleStage:
    if hasattr(processor, "_batch_delegate"):
        # MLflow's. It skips this queue where it needs a trace at once, as in an evaluation.
        if processor._batch_delegate is None:
            processor._batch_delegate = BatchSpanProcessor(processor.span_exporter)
        processor = processor._batch_delegate
    is_batch = isinstance(processor, BatchSpanProcessor)
    return BatchStage(processor) if is_batch else SimpleStage(processor)
