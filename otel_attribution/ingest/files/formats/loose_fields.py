"""Field names, ids and times in files that follow no specification."""

import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from hashlib import blake2b
from typing import Any

from otel_attribution._internal.errors import InputError
from otel_attribution.otlp import fields
from otel_attribution.otlp.fields import Json

_NO_ID = ("", "none", "null", "nan")
_NUMBER = re.compile(r"\s*\d{1,30}(\.\d*)?([eE]\+?\d{1,2})?\s*")
# A time since 1970 that is below the bound has this many nanoseconds in its unit. Below the first,
# the clock did not start in 1970, so the size says nothing.
_UNITS_NS = ((10**9, 1), (10**11, 10**9), (10**14, 10**6), (10**17, 10**3))


def by_plain_name(record: Any) -> Json:
    """An object's fields, with `span_id`, `spanId` and `SpanId` all as `spanid`."""
    if not isinstance(record, dict):
        return {}
    return {key.lower().replace("_", ""): value for key, value in record.items()}


def trace_id(value: object) -> str:
    return fields.trace_id(hex_id(value, fields.TRACE_ID_BYTES))


def span_id(value: object) -> str:
    return fields.span_id(hex_id(value, fields.SPAN_ID_BYTES))


def parent_id(value: object) -> str | None:
    return hex_id(value, fields.SPAN_ID_BYTES)


def hex_id(value: object, size: int) -> str | None:
    """As OTLP's ids, or from an integer. An id of any other form is replaced by its digest."""
    if isinstance(value, float) and value >= 2**53:
        raise InputError(f"the id {value} has lost digits", "export ids as strings")
    written = fields.text(value).strip().removeprefix("tr-")  # MLflow's prefix.
    if written.lower() in _NO_ID:
        return None
    if written.isdecimal() and 2 * size < len(written) < 40:  # Too long to be hex.
        written = f"{int(written):x}"
    with suppress(InputError):
        return fields.hex_id(written, size, "id")
    return blake2b(written.encode(errors="replace"), digest_size=size).hexdigest()


def time_ns(value: Any) -> int:
    """From ISO 8601, a number in any unit, or JavaScript's [seconds, nanoseconds]."""
    if isinstance(value, list) or _NUMBER.fullmatch(str(value)):
        value = scaled(value, unit_ns(value))
    return fields.time_ns(value)


def unit_ns(time: Any) -> int:
    """The unit of a time, judged by its size."""
    if not _NUMBER.fullmatch(str(time)):
        return 1
    return next((unit for bound, unit in _UNITS_NS if float(time) < bound), 1)


def scaled(amount: Any, unit: int) -> int:
    """A time or a duration in nanoseconds."""
    if isinstance(amount, list):
        seconds, nanoseconds = map(fields.integer, amount)
        return seconds * 10**9 + nanoseconds
    try:
        return fields.integer(str(Decimal(str(amount)) * unit))
    except InvalidOperation:
        raise InputError(f"{str(amount)[:40]!r} is not a number") from None
