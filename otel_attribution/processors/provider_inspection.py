"""Warn when another processor on the provider exports to the same place as ours."""

import logging
from urllib.parse import urlsplit

from otel_attribution._internal.sdk import endpoint_of, layers, processors_of

_OTLP_PORTS = (4317, 4318)

_logger = logging.getLogger("otel_attribution")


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
    endpoint = endpoint_of(exporter)
    if not isinstance(endpoint, str):
        return id(exporter)
    try:
        url = urlsplit(endpoint if "//" in endpoint else f"//{endpoint}")  # gRPC keeps no scheme.
        port = url.port
    except ValueError:
        return endpoint
    # A receiver's two ports lead to one store.
    return url.hostname if port in _OTLP_PORTS else (url.hostname, port, url.path)
