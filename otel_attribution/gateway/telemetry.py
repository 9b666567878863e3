"""The gateway's own metrics and warnings."""

import logging
import math
import time
import uuid

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.metrics import MeterProvider, get_meter
from opentelemetry.sdk import metrics as sdk
from opentelemetry.sdk.metrics.export import (
    MetricExporter,
    MetricExportResult,
    MetricsData,
    PeriodicExportingMetricReader,
)
from opentelemetry.sdk.resources import OTELResourceDetector, Resource

from otel_attribution.exporters.health import LOG_INTERVAL_SECONDS
from otel_attribution.otlp.client import OtlpClient

SERVICE_NAME = "otel-attribution-gateway"
_METRICS_TIMEOUT_SECONDS = 3.0

logger = logging.getLogger("otel_attribution")


class Telemetry:
    def __init__(self, meter_provider: MeterProvider | None) -> None:
        meter = get_meter("otel_attribution", meter_provider=meter_provider)
        self.requests = meter.create_counter(
            "attribution.gateway.requests", "{request}", "Requests, by signal and outcome."
        )
        self.spans = meter.create_counter(
            "attribution.gateway.spans", "{span}", "Spans received, delivered and rejected."
        )
        self.retries = meter.create_counter(
            "attribution.gateway.retries", "{attempt}", "Failed attempts to reach the backend."
        )
        self._warned_at: dict[str, float] = {}

    def warn(self, kind: str, line: str) -> None:
        """Log one line of each kind a minute."""
        now = time.monotonic()
        if now >= self._warned_at.get(kind, -math.inf) + LOG_INTERVAL_SECONDS:
            self._warned_at[kind] = now
            logger.warning("%s", line)


class _Pusher(MetricExporter):
    """In place of the SDK's, which retries through a drain and logs URLs with their secrets."""

    def __init__(self, client: OtlpClient) -> None:
        super().__init__()
        self._client = client
        self._last_problem = ""

    def export(
        self, metrics_data: MetricsData, timeout_millis: float = 10_000, **_: object
    ) -> MetricExportResult:
        body = encode_metrics(metrics_data).SerializeToString()
        problem = self._client.post(body, timeout_seconds=_METRICS_TIMEOUT_SECONDS).problem
        if problem and problem != self._last_problem:
            logger.warning("cannot send metrics to %s: %s", self._client.shown_url, problem)
        self._last_problem = problem
        # No retry: the totals are cumulative, so the next push makes up for this one.
        return MetricExportResult.FAILURE if problem else MetricExportResult.SUCCESS

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 30_000, **_: object) -> None:
        pass


def pushing_provider(client: OtlpClient) -> sdk.MeterProvider:
    """Its `shutdown` blocks, so call that off the event loop."""
    # Replicas that shared an identity would overwrite each other's series.
    ours = Resource.create({"service.name": SERVICE_NAME, "service.instance.id": str(uuid.uuid4())})
    return sdk.MeterProvider(
        [PeriodicExportingMetricReader(_Pusher(client))],
        ours.merge(OTELResourceDetector().detect()),
        shutdown_on_exit=False,
    )
