"""A span as plain data, whichever file, protocol or SDK it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

Attributes = Mapping[str, Any]


class Status(IntEnum):
    """OTLP's status codes."""

    UNSET = 0
    OK = 1
    ERROR = 2


@dataclass(slots=True)
class Event:
    name: str
    time_ns: int = 0
    attributes: Attributes = field(default_factory=dict)
    dropped_attributes: int = 0


@dataclass(slots=True)
class Link:
    trace_id: str
    span_id: str
    attributes: Attributes = field(default_factory=dict)
    trace_state: str = ""
    flags: int = 0
    dropped_attributes: int = 0


@dataclass(slots=True)
class Resource:
    attributes: Attributes = field(default_factory=dict)
    schema_url: str = ""
    dropped_attributes: int = 0


@dataclass(slots=True)
class Scope:
    name: str = ""
    version: str = ""
    attributes: Attributes = field(default_factory=dict)
    schema_url: str = ""
    dropped_attributes: int = 0


@dataclass(slots=True)
class Span:
    """Every field of an OTLP span, so writing one back loses nothing. Ids are lower-case hex."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int | None  # None while the span is open.
    attributes: Attributes = field(default_factory=dict)
    events: Sequence[Event] = ()
    status: Status = Status.UNSET
    status_message: str = ""
    parent_is_remote: bool = False
    kind: int = 1  # OTLP's SpanKind; 1 is INTERNAL.
    links: Sequence[Link] = ()
    resource: Resource = field(default_factory=Resource)
    scope: Scope = field(default_factory=Scope)
    trace_state: str = ""
    flags: int = 0
    dropped_attributes: int = 0
    dropped_events: int = 0
    dropped_links: int = 0
