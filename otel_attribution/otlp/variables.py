"""The standard `OTEL_EXPORTER_OTLP_*` variables, for one signal: "traces", "logs" or "metrics"."""

import logging
import math
import os
import ssl
from contextlib import suppress

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.http import parse_headers

_DEFAULT_TIMEOUT_SECONDS = 30.0
_LONGEST_TIMEOUT_SECONDS = 86_400.0
# The specification counts the timeout in milliseconds, but Python's SDK counts it in seconds.
_SHORTEST_TIMEOUT_MILLIS = 200

_logger = logging.getLogger("otel_attribution")


def lookup(name: str, signal: str) -> tuple[str, str]:
    """The variable that applies, the signal's own before the general one, and its value."""
    for variable in (f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}", f"OTEL_EXPORTER_OTLP_{name}"):
        if value := os.environ.get(variable, "").strip():
            break
    return variable, value


def headers(signal: str) -> dict[str, str]:
    variable, text = lookup("HEADERS", signal)
    return parse_headers(text, variable)


def timeout_seconds(signal: str) -> float:
    variable, text = lookup("TIMEOUT", signal)
    with suppress(ValueError):
        if (number := float(text) or math.inf) > 0:  # 0 means no limit.
            seconds = number if number < _SHORTEST_TIMEOUT_MILLIS else number / 1000
            return min(seconds, _LONGEST_TIMEOUT_SECONDS)
    if text:  # The specification says to go on without it.
        _logger.warning("otel-attribution: %s is ignored; give it in milliseconds", variable)
    return _DEFAULT_TIMEOUT_SECONDS


def tls_context(signal: str) -> ssl.SSLContext:
    ca_variable, ca_file = lookup("CERTIFICATE", signal)
    try:
        context = ssl.create_default_context(cafile=ca_file or None)
    except OSError:
        raise AttributionError(
            f"cannot load {ca_variable}; name a readable PEM file, or unset it"
        ) from None
    certificate_variable, certificate = lookup("CLIENT_CERTIFICATE", signal)
    key_variable, key = lookup("CLIENT_KEY", signal)
    if certificate or key:
        try:
            # Without a password to try, OpenSSL would ask the terminal for one.
            context.load_cert_chain(certificate, key or None, password="")
        except OSError:
            raise AttributionError(
                f"cannot load {certificate_variable} with {key_variable}; name a readable PEM "
                "certificate and its unencrypted key, or unset both"
            ) from None
    return context
