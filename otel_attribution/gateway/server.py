"""A gateway's life: start, serve until a signal, drain."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from otel_attribution._internal.errors import AttributionError
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.gateway.admission import RELAYED, TRACES, Admission
from otel_attribution.gateway.forwarding import Forwarder
from otel_attribution.gateway.http_receiver import serve_http
from otel_attribution.gateway.options import TOKEN_VARIABLE, Options
from otel_attribution.gateway.queue import SpanQueue
from otel_attribution.gateway.spans import WIRE_FORMAT
from otel_attribution.gateway.spool import Spool
from otel_attribution.gateway.telemetry import Telemetry, logger, pushing_provider
from otel_attribution.otlp.client import OtlpClient
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.factory import PipelineFactory
from otel_attribution.processors.memory_budget import MemoryBudget
from otel_attribution.processors.pipeline import Pipeline
from otel_attribution.schemas.settings import Settings

Announce = Callable[[str, str], None]

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


async def serve(options: Options, settings: Settings, announce: Announce) -> int:
    """Run until SIGTERM or SIGINT. Returns how many acknowledged spans the drain lost."""
    async with AsyncExitStack() as stack:
        backend = _client(options, options.forward, TRACES)
        relays = {name: OtlpClient(options.forward, name, is_base=True) for name in RELAYED}
        meters = None
        if options.metrics is not None:
            meters = pushing_provider(_client(options, options.metrics, "metrics"))
            stack.push_async_callback(asyncio.to_thread, meters.shutdown)
        telemetry = Telemetry(meters)
        folder = options.spool
        spool = Spool(folder, options.max_spool_bytes, telemetry.warn) if folder else None
        forwarder = Forwarder(backend, telemetry, spool)
        factory = PipelineFactory(settings, SpanSource.GATEWAY, meters)
        pipeline = factory.pipeline(forwarder, WIRE_FORMAT)
        span_queue = SpanQueue(pipeline, settings)
        admission = Admission(options, pipeline.budget, span_queue, relays, telemetry, spool)
        stop = _stop_on_signals()
        addresses = await _start_receivers(stack, options, pipeline.budget, admission, forwarder)
        pipeline.start()
        queue_task = asyncio.create_task(span_queue.run())
        announce("listening", f"{addresses}; forwarding to {backend.shown_url}")
        if spool and spool.found:
            announce("recovering", f"{spool.found} spans from {spool.path}")
            stack.callback(asyncio.create_task(span_queue.refill(spool)).cancel)
        await stop.wait()
        admission.is_draining = True
        announce("draining", f"for up to {options.drain_seconds:g} s; signal again to quit at once")
        rejected_before = forwarder.rejected_spans
        unsent = await _drain(span_queue, queue_task, pipeline, forwarder, options.drain_seconds)
        kept = await asyncio.to_thread(spool.close) if spool else 0
        lost = max(0, unsent - kept) + forwarder.rejected_spans - rejected_before
        totals = f"{forwarder.delivered_spans} spans delivered, {lost} lost in the drain"
        announce("stopped", f"{totals}, {kept} kept in the spool" if spool else totals)
    return lost


def _client(options: Options, url: str, name: str) -> OtlpClient:
    backend = OtlpClient(url, name)
    if any(address.answers(backend.shown_url) for address in options.addresses):
        raise AttributionError(
            f"{backend.shown_url} is the gateway itself; give the backend's URL, or listen on "
            "another port"
        )
    return backend


async def _start_receivers(
    stack: AsyncExitStack,
    options: Options,
    budget: MemoryBudget,
    admission: Admission,
    forwarder: Forwarder,
) -> str:
    bound = await stack.enter_async_context(
        serve_http(options, admission, lambda: forwarder.is_failing)
    )
    addresses = f"{'https' if options.tls else 'http'}://{bound}"
    if options.grpc:
        # Imported here because it takes time and memory that most gateways need not spend.
        from otel_attribution.gateway.grpc_receiver import serve_grpc

        bound = await stack.enter_async_context(
            serve_grpc(options.grpc, options, budget, admission)
        )
        addresses += f" and gRPC on {bound}"
    if not all(address.is_loopback for address in options.addresses):
        if not options.token:
            logger.warning(
                "anyone who can reach the gateway can send to it; set %s", TOKEN_VARIABLE
            )
        elif not options.tls:
            logger.warning("the token crosses the network in the clear; give --tls-cert")
    return addresses


def _stop_on_signals() -> asyncio.Event:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal() -> None:
        stop.set()
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in _SIGNALS:
        try:
            loop.add_signal_handler(number, on_signal)
        except NotImplementedError:  # Windows.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(on_signal))
    return stop


async def _drain(
    span_queue: SpanQueue,
    queue_task: asyncio.Task[None],
    pipeline: Pipeline,
    forwarder: Forwarder,
    seconds: float,
) -> int:
    """Returns how many spans there was no time to send."""
    deadline = pipeline.clock() + seconds
    forwarder.shorten_backoff()
    span_queue.finish()
    with suppress(TimeoutError):
        await asyncio.wait_for(queue_task, seconds / 2)
    span_queue.feed_rest()
    await asyncio.to_thread(pipeline.shutdown, max(0.0, deadline - pipeline.clock()) * 1000)
    forwarder.abandon()
    return pipeline.health.spans[SpanOutcome.SHUTDOWN]
