"""How many spans `serve` scores on one core, beside the same gateway with nothing to score.

    python benchmarks/gateway.py [--spans N]

Prints a table of docs/benchmarks.md. Linux only: it pins the gateway, and reads /proc.
"""

import argparse
import gzip
import json
import os
import platform
import re
import subprocess
import sys
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import requests
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.live.app import App
from benchmarks.live.loads import fresh_trace
from otel_attribution.demo.app import play
from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.otlp import spans_to_json, spans_to_proto
from otel_attribution.schemas.attributes import SCORE

BATCH_SPANS = 512  # The SDKs' default.
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


class Backend(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def record(count, play_one):
    exporter = InMemorySpanExporter()
    app = App(lambda _: SimpleSpanProcessor(exporter))
    while len(exporter.get_finished_spans()) < count:
        play_one(app)
    # Long ago, so that each span gets its whole hold however long the others take to prepare.
    day_ns = 86_400 * 10**9
    spans = map(from_sdk, exporter.get_finished_spans())
    return [replace(s, start_ns=s.start_ns - day_ns, end_ns=s.end_ns - day_ns) for s in spans]


def over_http(encode, headers):
    def send(addresses, body):
        return requests.post(f"{addresses[0]}/v1/traces", body, headers=headers).status_code == 200

    return encode, send


def send_grpc(addresses, body):
    with grpc.insecure_channel(addresses[1]) as channel:
        return channel.unary_unary(EXPORT).future(body).code() is grpc.StatusCode.OK


PROTOBUF = over_http(spans_to_proto, {"Content-Type": "application/x-protobuf"})
GZIPPED_JSON = over_http(
    lambda spans: gzip.compress(json.dumps(spans_to_json(spans)).encode(), 1),
    {"Content-Type": "application/json", "Content-Encoding": "gzip"},
)
GRPC = spans_to_proto, send_grpc


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_so_far_mb(pid):
    """None once the process has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return found and int(found[1]) / 1000


def measure(spans, protocol):
    """Wall and CPU seconds from the first request to the gateway's exit, and the peak in MB."""
    encode, send = protocol
    bodies = [encode(spans[at : at + BATCH_SPANS]) for at in range(0, len(spans), BATCH_SPANS)]
    backend = ThreadingHTTPServer(("127.0.0.1", 0), Backend)
    backend.bodies = []
    threading.Thread(target=backend.serve_forever, daemon=True).start()
    command = [
        *("taskset", "-c", str(max(os.sched_getaffinity(0))), sys.executable),
        *("-m", "otel_attribution", "serve", "--http", "0", "--grpc", "0"),
        *("--forward", f"http://127.0.0.1:{backend.server_port}", "--drain-seconds", "600"),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gateway:
        try:
            addresses = re.search(r"(\S+) and gRPC on (\S+);", gateway.stderr.readline()).groups()
            began, idle = time.perf_counter(), cpu_seconds(gateway.pid)
            for body in bodies:
                while not send(addresses, body):
                    assert gateway.poll() is None, "the gateway has stopped"
                    time.sleep(0.5)
            peak_mb = peak_so_far_mb(gateway.pid)
            gateway.terminate()
            while found := peak_so_far_mb(gateway.pid):
                peak_mb = found
                time.sleep(0.02)
            wall, cpu = time.perf_counter() - began, cpu_seconds(gateway.pid) - idle
        finally:
            gateway.kill()
    backend.shutdown()
    check(spans, backend.bodies)
    return wall, cpu, peak_mb


def check(sent, bodies):
    scored = [
        span.span_id.hex()
        for body in bodies
        for batch in TracesData.FromString(body).resource_spans
        for group in batch.scope_spans
        for span in group.spans
        if span.name != "attribution" and any(pair.key == SCORE for pair in span.attributes)
    ]
    assert sorted(scored) == sorted(span.span_id for span in sent), "spans were lost or shed"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spans", type=int, default=12_000, help="spans in each row")
    count = parser.parse_args().spans
    large = record(count, lambda app: app.play(fresh_trace()))
    seeds = iter(range(count))
    small = record(count, lambda app: play(app.tracer, seed=next(seeds)))
    scored = [replace(span, attributes=span.attributes | {SCORE: 0.5}) for span in large]
    rows = {
        "4 KB, already scored (baseline), protobuf": (scored, PROTOBUF),
        "4 KB, protobuf": (large, PROTOBUF),
        "4 KB, gRPC": (large, GRPC),
        "4 KB, gzipped JSON": (large, GZIPPED_JSON),
        "the demo's, protobuf": (small, PROTOBUF),
    }
    hardware = f"One of {os.cpu_count()} {platform.machine()} cores"
    print(f"{hardware}, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}\n")
    print("| spans | a second of CPU | a second by the clock | CPU over baseline | peak memory |")
    print("|---" * 5 + "|")
    baseline = None
    for label, (spans, protocol) in rows.items():
        wall, cpu, peak_mb = measure(spans, protocol)
        baseline = baseline or cpu / len(spans)
        rates = f"{len(spans) / cpu:,.0f} | {len(spans) / wall:,.0f}"
        ratio = cpu / len(spans) / baseline
        print(f"| {label} | {rates} | {ratio:.1f} times | {peak_mb:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
