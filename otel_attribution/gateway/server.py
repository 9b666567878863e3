"""A gateway's life: start, serve until a signal, drain."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from otel_attribution._internal.errors import AttributionError
from otel_attribution.analysis import Analyzer
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.gateway.admission import RELAYED, TRACES, Admission
from otel_attribution.gateway.forwarding import Forwarder
from otel_attribution.gateway.http_receiver import http_door
from otel_attribution.gateway.options import TOKEN_VARIABLE, Options
from otel_attribution.gateway.queue import SpanQueue
from otel_attribution.gateway.relay import Relay
from otel_attribution.gateway.spans import WIRE_FORMAT
from otel_attribution.gateway.telemetry import Telemetry, logger, pushing_provider
from otel_attribution.otlp.client import OtlpClient
from otel_attribution.processors.assembly.states import Source
from otel_attribution.processors.factory import PipelineFactory
from otel_attribution.processors.pipeline import Pipeline
from otel_attribution.schemas.settings import Settings

Tell = Callable[[str, str], None]

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


async def serve(options: Options, settings: Settings, tell: Tell) -> int:
    """Run until SIGTERM or SIGINT. Returns how many acknowledged spans the drain lost."""
    async with AsyncExitStack() as stack:
        backend = _client(options, options.forward, TRACES)
        relays = {name: Relay(OtlpClient(options.forward, name)) for name in RELAYED}
        meters = None
        if options.metrics is not None:
            meters = pushing_provider(_client(options, options.metrics, "metrics"))
            stack.push_async_callback(asyncio.to_thread, meters.shutdown)
        telemetry = Telemetry(meters)
        forwarder = Forwarder(backend, telemetry)
        factory = PipelineFactory(Analyzer(settings.model), settings, Source.GATEWAY, meters)
        pipeline = factory.pipeline(forwarder, WIRE_FORMAT)
        feeder = SpanQueue(pipeline, settings)
        intake = Admission(options, pipeline.budget, feeder, relays, telemetry)
        stop = _stop_on_signals()
        doors = await _open_doors(stack, options, intake, forwarder)
        pipeline.start()
        feeding = asyncio.create_task(feeder.run())
        tell("listening", f"{doors}; forwarding to {backend.shown_url}")
        await stop.wait()
        intake.is_draining = True
        tell("draining", f"for up to {options.drain_seconds:g} s; signal again to quit at once")
        lost = await _drain(feeder, feeding, pipeline, forwarder, options.drain_seconds)
        tell("stopped", f"{forwarder.delivered_spans} spans delivered, {lost} lost in the drain")
    return lost


def _client(options: Options, url: str, name: str) -> OtlpClient:
    backend = OtlpClient(url, name)
    if any(address.answers(backend.shown_url) for address in options.addresses):
        raise AttributionError(
            f"{backend.shown_url} is the gateway itself; give the backend's URL, or listen on "
            "another port"
        )
    return backend


async def _open_doors(
    stack: AsyncExitStack, options: Options, intake: Admission, forwarder: Forwarder
) -> str:
    bound = await stack.enter_async_context(
        http_door(options, intake, lambda: forwarder.is_failing)
    )
    doors = f"{'https' if options.tls else 'http'}://{bound}"
    if options.grpc:
        # Imported here because it takes time and memory that most gateways need not spend.
        from otel_attribution.gateway.grpc_receiver import grpc_door

        bound = await stack.enter_async_context(grpc_door(options.grpc, options, intake))
        doors += f" and gRPC on {bound}"
    if not all(address.is_loopback for address in options.addresses):
        if not options.token:
            logger.warning(
                "anyone who can reach the gateway can send to it; set %s", TOKEN_VARIABLE
            )
        elif not options.tls:
            logger.warning("the token crosses the network in the clear; give --tls-cert")
    return doors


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
    feeder: SpanQueue,
    feeding: asyncio.Task[None],
    pipeline: Pipeline,
    forwarder: Forwarder,
    seconds: float,
) -> int:
    deadline = pipeline.clock() + seconds
    rejected_before = forwarder.rejected_spans
    forwarder.hurry()
    feeder.finish()
    with suppress(TimeoutError):
        await asyncio.wait_for(feeding, seconds / 2)
    feeder.feed_rest()
    await asyncio.to_thread(pipeline.shutdown, max(0.0, deadline - pipeline.clock()) * 1000)
    forwarder.abandon()
    return pipeline.health.spans[SpanOutcome.SHUTDOWN] + forwarder.rejected_spans - rejected_before
