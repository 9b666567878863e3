"""What else is on a tracer provider. The SDK has no public way to ask, so nothing here insists."""

import logging
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

_OTLP_PORTS = (4317, 4318)
# From a stock processor to its exporter, from the adapter to its processor, and from ours to its.
_INNER = ("span_exporter", "_attribution_processor", "_first_exporter")

_logger = logging.getLogger("otel_attribution")


def processors_of(owner: object) -> tuple[Any, ...]:
    """The span processors of a provider, or of the provider that made a live span."""
    group = getattr(owner, "_active_span_processor", None) or getattr(
        owner, "_span_processor", None
    )
    return tuple(getattr(group, "_span_processors", ()))


def layers(processor: object) -> Iterator[Any]:
    """A processor, and all that it wraps down to the exporter that sends."""
    yield processor
    for name in _INNER:
        if (inner := getattr(processor, name, None)) is not None:
            processor = inner
            yield processor


def warn_if_sent_twice(ours: object, owner: object) -> None:
    stacks = [list(layers(each)) for each in processors_of(owner)]
    mine = next((stack for stack in stacks if ours in stack), None)
    for stack in stacks:
        if mine and stack is not mine and _destination(stack[-1]) == _destination(mine[-1]):
            _logger.warning(
                "otel-attribution: each span is sent twice, since a %s on this provider exports "
                "to the same place; remove it, or under opentelemetry-instrument set "
                "OTEL_TRACES_EXPORTER=attribution",
                type(stack[0]).__name__,
            )
            return


def _destination(exporter: object) -> object:
    endpoint = getattr(exporter, "_endpoint", None)
    if not isinstance(endpoint, str):
        return id(exporter)
    try:
        url = urlsplit(endpoint if "//" in endpoint else f"//{endpoint}")  # gRPC keeps no scheme.
        port = url.port
    except ValueError:
        return endpoint
    # A receiver's two ports lead to one store.
    return url.hostname if port in _OTLP_PORTS else (url.hostname, port, url.path)
