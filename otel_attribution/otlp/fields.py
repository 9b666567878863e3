"""Ids, numbers, times and enums, in each of the spellings that trace files use."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any

from otel_attribution._internal.errors import InputError, OnError, raise_error
from otel_attribution.otlp.errors import UnknownEnumError
from otel_attribution.schemas.span import Status

Json = Mapping[str, Any]

TRACE_ID_BYTES = 16
SPAN_ID_BYTES = 8
MAX_VALUE_DEPTH = 100
# The bits of a span's flags for "whether the parent is remote is known" and "it is".
REMOTE_PARENT = 0x300

_KINDS = {"UNSPECIFIED": 0, "INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
_HEX = re.compile(r"(?:0x)?([0-9a-f]+)")
_FRACTION = re.compile(r"(?<=:\d\d)[.,](\d+)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def trace_id(value: object) -> str:
    return _required_id(value, TRACE_ID_BYTES, "traceId")


def span_id(value: object) -> str:
    return _required_id(value, SPAN_ID_BYTES, "spanId")


def parent_id(value: object) -> str | None:
    return hex_id(value, SPAN_ID_BYTES, "parentSpanId")


def link_ids(trace: object, span: object) -> tuple[str, str]:
    """A link may point nowhere and still carry attributes."""
    return (
        hex_id(trace, TRACE_ID_BYTES, "a link's traceId") or "00" * TRACE_ID_BYTES,
        hex_id(span, SPAN_ID_BYTES, "a link's spanId") or "00" * SPAN_ID_BYTES,
    )


def _required_id(value: object, size: int, name: str) -> str:
    if found := hex_id(value, size, name):
        return found
    raise InputError(f"span has no {name}")


def hex_id(value: object, size: int, name: str) -> str | None:
    """Lower-case hex from bytes, hex, a UUID or base64. An empty or all-zero id is no id."""
    if not value:
        return None
    digits = value.hex() if isinstance(value, bytes) else _digits(str(value).strip(), size)
    if digits is None or len(digits) > 2 * size:
        raise InputError(f"{name} {str(value)[:40]!r} is not {size} bytes of hex or base64")
    # Jaeger and Tempo drop leading zeros.
    return digits.zfill(2 * size) if digits.strip("0") else None


def _digits(text: str, size: int) -> str | None:
    is_uuid = len(text) == 36
    if match := _HEX.fullmatch((text.replace("-", "") if is_uuid else text).lower()):
        return match[1]
    with suppress(ValueError):
        if len(raw := from_base64(text)) == size:
            return raw.hex()
    return None


def from_base64(text: str) -> bytes:
    """Either alphabet, padded or not, as protobuf's JSON mapping allows."""
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)


def integer(value: Any) -> int:
    """From a number or a string, such as "12", "12.0" or "1.2e1"."""
    try:
        return int(value)
    except (ValueError, OverflowError):
        pass
    with suppress(InvalidOperation):
        number = Decimal(value)
        # The bound keeps "1e999999999" from being written out in full.
        if number.is_finite() and number.adjusted() < 30:
            return int(number)
    raise InputError(f"{str(value)[:40]!r} is not a whole number")


def unsigned(value: Any, bits: int = 32) -> int:
    if not value:
        return 0
    number = integer(value)
    if not 0 <= number < 1 << bits:
        raise InputError(f"{str(value)[:40]} is out of range for a time, count or flag")
    return number


def boolean(value: object) -> bool:
    return value.strip().lower() in ("true", "1") if isinstance(value, str) else bool(value)


def text(value: object) -> str:
    return "" if value is None else str(value)


def time_ns(value: Any) -> int:
    """From nanoseconds, or from ISO 8601, which is in UTC unless it says otherwise."""
    if not isinstance(value, str) or ":" not in value:
        return unsigned(value, 64)
    # datetime would drop the nanoseconds.
    fraction = _FRACTION.search(value)
    try:
        moment = datetime.fromisoformat(_FRACTION.sub("", value.strip()))
    except ValueError:
        raise InputError(f"{value[:40]!r} is not an ISO 8601 time") from None
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    return unsigned(seconds * 10**9 + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0), 64)


def end_ns(start: int, end: int) -> int | None:
    """A span with a start and no end is open; one with neither just has no clock."""
    return None if start and not end else end


def kind(value: object, on_error: OnError = raise_error) -> int:
    """From 2, "2", "SPAN_KIND_SERVER", "SpanKind.SERVER" or "server"."""
    return _enum(value, _KINDS, "span kind", on_error)


def status(value: object, on_error: OnError = raise_error) -> Status:
    return Status(_enum(value, Status.__members__, "status code", on_error))


def _enum(value: object, members: Mapping[str, int], subject: str, on_error: OnError) -> int:
    # OTLP asks receivers to bear with values that they do not know.
    if isinstance(value, str):
        name = value.strip().upper().replace(".", "_").rpartition("_")[2]
        # A later version may add a number, but an unknown word is most likely misspelled.
        if value.strip() and not name.isdecimal() and name not in members:
            default, *others = members
            cause = f"{subject} {value[:40]!r} is not one of {', '.join(others)}"
            on_error(UnknownEnumError(cause, default))
        value = int(name) if name.isdecimal() else members.get(name)
    return int(value) if isinstance(value, int | float) and value in members.values() else 0


def check_depth(depth: int) -> None:
    if depth > MAX_VALUE_DEPTH:
        raise InputError(f"an attribute nests deeper than the limit of {MAX_VALUE_DEPTH}")


def plain_attributes(attributes: Json | None) -> dict[str, Any]:
    """Attributes that a format stores as an ordinary JSON object."""
    level = list((attributes or {}).values())
    depth = 0
    while level:
        check_depth(depth)
        nested = (
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        )
        level = [child for children in nested for child in children]
        depth += 1
    return dict(attributes or {})
