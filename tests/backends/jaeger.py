"""A real Jaeger that holds the demo's runs.

The packaged Jaeger, 1.31, predates OTLP. So the demo sends OTLP to a receiver of ours, and its
spans go on to Jaeger's Thrift port as jaeger.thrift lays them out, with their types kept.
"""

import json
import re
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from itertools import groupby

from opentelemetry.proto.trace.v1.trace_pb2 import Status

from otel_attribution.demo.app import SERVICE
from tests.backends.programs import find, free_addresses, get_data, request, serving, wait_for
from tests.support.receiver import HttpReceiver

TCP_FLAGS = (
    "query.http-server.host-port",
    "collector.http-server.host-port",
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "query.grpc-server.host-port",
    "http-server.host-port",
)
UDP_FLAGS = tuple(
    f"processor.{name}.server-host-port"
    for name in ("jaeger-binary", "jaeger-compact", "zipkin-compact")
)

# Thrift's binary protocol: the codes of its types, and the layouts of those with a fixed size.
BOOL, DOUBLE, I32, I64, STRING, STRUCT, LIST = 2, 4, 8, 10, 11, 12, 15
LAYOUTS = {BOOL: ">?", DOUBLE: ">d", I32: ">i", I64: ">q"}
# A tag's type, and the field that holds its value.
TAG_FIELDS = {str: (0, 3, STRING), float: (1, 4, DOUBLE), bool: (2, 5, BOOL), int: (3, 6, I64)}


class Jaeger:
    def __init__(self, url, sent):
        self.url = url
        self.sent = sent

    def search(self, tags=None):
        """The traces that the search page finds."""
        query = {"service": SERVICE, "tags": json.dumps(tags or {}), "limit": 1000}
        return get_data(f"{self.url}/api/traces", **query) or []


def jaeger_with_demo():
    find("jaeger-all-in-one")
    return jaeger_with(_run_demo())


@contextmanager
def jaeger_with(spans):
    """`spans` are as a receiver decoded them."""
    program = find("jaeger-all-in-one")
    tcp = free_addresses(len(TCP_FLAGS))
    udp = free_addresses(len(UDP_FLAGS), socket.SOCK_DGRAM)
    flags = [f"--{flag}={at}" for flag, at in zip(TCP_FLAGS + UDP_FLAGS, tcp + udp, strict=True)]
    query, collector, admin, agents_collector = tcp[:4]
    command = [program, *flags, f"--reporter.grpc.host-port={agents_collector}"]
    # Or Jaeger would trace its own searches, to a default port that is not ours.
    with serving(command, f"http://{admin}", env={"JAEGER_DISABLED": "true"}):
        headers = {"Content-Type": "application/x-thrift"}
        url = f"http://{collector}/api/traces"
        for _, batch in groupby(spans, lambda span: span.resource["service.name"]):
            request("POST", url, data=_batch(list(batch)), headers=headers).raise_for_status()
        wait_for(lambda: _count_saved(admin) >= len(spans), "Jaeger to store the spans")
        yield Jaeger(f"http://{query}", spans)


def _count_saved(admin):
    metrics = request("GET", f"http://{admin}/metrics").text
    saved = re.findall(r'^jaeger_spans_saved_by_svc_total.*"ok".* (\d+)$', metrics, re.M)
    return sum(map(int, saved))


def as_tag(value):
    """Jaeger has no arrays, and its own OTLP receiver writes them as JSON."""
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list) else value


def _run_demo():
    with HttpReceiver() as receiver:
        demo = [sys.executable, "-m", "otel_attribution", "demo", "--endpoint", receiver.endpoint]
        subprocess.run(demo, check=True, stdout=subprocess.DEVNULL, timeout=120)
        return receiver.spans


def _batch(spans):
    process = _struct((1, STRING, spans[0].resource["service.name"]))
    return _struct((1, STRUCT, process), (2, LIST, [_span(span) for span in spans]))


def _span(span):
    high, low, span_id, parent_id = struct.unpack(
        ">4q", bytes.fromhex(span.trace_id + span.span_id + (span.parent_id or "0" * 16))
    )
    start, end = span.proto.start_time_unix_nano // 1000, span.proto.end_time_unix_nano // 1000
    failed = {"error": True} if span.proto.status.code == Status.STATUS_CODE_ERROR else {}
    tags = [_tag(key, as_tag(value)) for key, value in (span.attributes | failed).items()]
    return _struct(
        (1, I64, low),
        (2, I64, high),
        (3, I64, span_id),
        (4, I64, parent_id),
        (5, STRING, span.name),
        (7, I32, 1),  # Sampled.
        (8, I64, start),
        (9, I64, end - start),
        (10, LIST, tags),
    )


def _tag(key, value):
    tag_type, field, thrift_type = TAG_FIELDS[type(value)]
    return _struct((1, STRING, key), (2, I32, tag_type), (field, thrift_type, value))


def _struct(*fields):
    parts = [struct.pack(">bh", kind, field) + _value(kind, value) for field, kind, value in fields]
    return b"".join(parts) + b"\0"


def _value(kind, value):
    if kind == STRING:
        return struct.pack(">i", len(value.encode())) + value.encode()
    if kind == LIST:
        return struct.pack(">bi", STRUCT, len(value)) + b"".join(value)
    return value if kind == STRUCT else struct.pack(LAYOUTS[kind], value)
