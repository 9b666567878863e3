"""A backend that is by turns near, far, failing and hung, and takes no request over 4 MiB."""

import time

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

MAX_REQUEST_BYTES = 4 * 2**20
LATENCY_SECONDS = {"near": 0.002, "far": 0.15, "failing": 0.05}
# The shortest and longest phase, in a soak of 600 s.
PHASE_SECONDS = {"near": (30, 60), "failing": (2, 10), "far": (30, 60), "hung": (10, 60)}


class FlappingBackend(SpanExporter):
    """Its owner sets `second`. Past the end of the schedule it is near."""

    def __init__(self, ledger, choices, seconds):
        self.second = 0
        self.schedule = []
        self._ledger = ledger
        while len(self.schedule) < seconds:
            for phase, bounds in PHASE_SECONDS.items():
                self.schedule += [phase] * max(2, choices.randint(*bounds) * seconds // 600)
        del self.schedule[seconds:]

    @property
    def phase(self):
        second = self.second
        return self.schedule[second] if second < len(self.schedule) else "near"

    def export(self, spans):
        request = encode_spans(spans)
        while (phase := self.phase) == "hung":
            time.sleep(0.1)
        time.sleep(LATENCY_SECONDS[phase])
        is_taken = phase != "failing" and request.ByteSize() <= MAX_REQUEST_BYTES
        self._ledger.sent(spans, is_taken)
        return SpanExportResult.SUCCESS if is_taken else SpanExportResult.FAILURE
