"""otel-tui is the Collector's own OTLP receiver with a screen, and the screen is all its output."""

import json
import os
import pty
import re
import select
import termios
from contextlib import contextmanager
from functools import partial

import pytest
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution import AttributionSpanProcessor
from otel_attribution.demo.app import new_provider, play
from otel_attribution.demo.pipeline import BUNDLE
from otel_attribution.demo.script import SWALLOWED_ERROR
from otel_attribution.schemas import attributes as names
from tests.backends.programs import find, free_addresses, serving, wait_for

pytestmark = pytest.mark.backend

ROWS, COLUMNS = 70, 500  # Wide, so that no value of ours is cut.
ENTER, DOWN = b"\r", b"\x1bOB"
ESCAPE = re.compile(r"\x1b(?:\[(\d+);(\d+)H|\[[0-?]*[ -/]*[@-~]|\].*?(?:\x07|\x1b\\)|\(?.)")


class Terminal:
    """Just enough of a terminal: it follows the cursor's jumps, and ignores the other codes."""

    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._output = b""

    def press(self, key):
        os.write(self._descriptor, key)

    def read(self):
        while select.select([self._descriptor], [], [], 0.1)[0]:
            self._output += os.read(self._descriptor, 2**16)
        cells = [[" "] * COLUMNS for _ in range(ROWS)]
        row = column = 0
        parts = [None, None, *ESCAPE.split(self._output.decode(errors="ignore"))]
        for to_row, to_column, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            if to_row:
                row, column = int(to_row) - 1, int(to_column) - 1
            cells[row][column : column + len(text)] = text
            column += len(text)
        return "\n".join(map("".join, cells))

    def shows(self, text):
        return text in self.read()

    def details(self):
        """The fields of the chosen span."""
        return dict(re.findall(r"──([\w. ]+): (.*?) *│", self.read()))


@contextmanager
def otel_tui():
    over_http, over_grpc = free_addresses(2)
    command = [find("otel-tui"), "--host=127.0.0.1", "--disable-internal-metrics"]
    command += [f"--http={over_http.split(':')[1]}", f"--grpc={over_grpc.split(':')[1]}"]
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
    try:
        with serving(
            # It opens /dev/tty, so the terminal has to be its controlling one.
            [find("setsid"), "--ctty", *command],
            f"http://{over_http}",
            env={"TERM": "xterm", "LANG": "C.UTF-8"},
            stdin=theirs,
        ):
            yield Terminal(ours), over_http, over_grpc
    finally:
        os.close(ours)
        os.close(theirs)


def send_faulty_run(exporter):
    """The seed fixes the ids and the script, so each call sends the same spans."""
    provider = new_provider(AttributionSpanProcessor(exporter, model=BUNDLE), seed=0)
    play(provider.get_tracer("test"), SWALLOWED_ERROR)
    provider.shutdown()


def as_shown(value):
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def ours_of(attributes):
    return {key: as_shown(value) for key, value in attributes.items() if "attribution." in key}


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_every_attribute_of_every_span_arrives_intact(protocol):
    memory = InMemorySpanExporter()
    send_faulty_run(memory)
    spans = sorted(memory.get_finished_spans(), key=lambda span: span.start_time)
    assert spans[0].attributes[names.TRACE_ANOMALOUS] is True
    assert spans[0].attributes[names.CHAIN]

    with otel_tui() as (terminal, over_http, over_grpc):
        if protocol == "http":
            send_faulty_run(http.OTLPSpanExporter(f"http://{over_http}/v1/traces"))
        else:
            send_faulty_run(grpc.OTLPSpanExporter(f"http://{over_grpc}"))
        wait_for(lambda: terminal.shows("invoke_agent supervisor"), "the run to be listed")
        terminal.press(ENTER)
        for span in spans:
            span_id = f"span id: {span.context.span_id:016x}"
            wait_for(partial(terminal.shows, f"──{span_id}"), span_id)
            assert ours_of(terminal.details()) == ours_of(span.attributes)
            terminal.press(DOWN)
