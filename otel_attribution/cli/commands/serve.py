"""`serve`: an OTLP gateway, for apps in any language and traces that cross services."""

import logging
import os
from pathlib import Path

import click

from otel_attribution._internal.errors import AttributionError, needs_extra
from otel_attribution.cli import output
from otel_attribution.cli.options import PLUGIN_HELP, RULES_HELP
from otel_attribution.gateway.options import TOKEN_VARIABLE, Address, Options, Tls

_PATH = click.Path(path_type=Path, readable=False)
_LOST_SPANS = 1


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage().removeprefix("otel-attribution: ")
        _tell(record.levelname.lower(), line)


def _tell(level: str, line: str) -> None:
    try:
        output.tell(level, line)
    except OSError:  # Losing the log's reader must not lose spans.
        return


@click.command("serve")
@click.option("--forward", metavar="URL", required=True, help="The backend's OTLP/HTTP endpoint.")
@click.option(
    "--http",
    metavar="HOST:PORT",
    default="127.0.0.1:4318",
    show_default=True,
    help="Where to receive OTLP/HTTP.",
)
@click.option("--grpc", metavar="HOST:PORT", help="Also receive OTLP/gRPC, usually on port 4317.")
@click.option("--model", type=_PATH, metavar="DIR", help="A bundle from `train` or `calibrate`.")
@click.option(
    "--model-optional", is_flag=True, default=None, help="Start even if --model has no bundle yet."
)
@click.option(
    "--data-dir", type=_PATH, metavar="DIR", help="Record to DIR/runs, and score with DIR/model."
)
@click.option("--rules", type=_PATH, metavar="FILE", help=RULES_HELP)
@click.option("--plugin", "plugins", multiple=True, metavar="MODULE", help=PLUGIN_HELP)
@click.option("--judge", metavar="MODEL", help="A litellm model to review flagged runs.")
@click.option("--metrics", metavar="URL", help="Push our own metrics to an OTLP/HTTP endpoint.")
@click.option("--tls-cert", type=_PATH, metavar="FILE", help="Serve TLS with this PEM chain.")
@click.option("--tls-key", type=_PATH, metavar="FILE", help="Its key, if that is in another file.")
@click.option(
    "--max-hold-seconds",
    metavar="N",
    type=float,
    help="How long after its end a span may wait for its trace.  [default: 20]",
)
@click.option(
    "--max-memory-bytes",
    metavar="N",
    type=int,
    help="The cap on spans that are queued or held.  [default: 256 MiB]",
)
@click.option(
    "--max-request-bytes",
    metavar="N",
    type=click.IntRange(1, 2**31 - 1),
    default=20 * 2**20,  # As OTLP recommends.
    help="The cap on a request, after decompression.  [default: 20 MiB]",
)
@click.option(
    "--spool", type=_PATH, metavar="DIR", help="Keep spans here until forwarded, to survive a kill."
)
@click.option(
    "--max-spool-bytes",
    metavar="N",
    type=click.IntRange(2**20, 2**40),
    default=512 * 2**20,
    help="The cap on the spool's size.  [default: 512 MiB]",
)
@click.option(
    "--drain-seconds",
    metavar="N",
    type=click.IntRange(1, 86_400),
    default=25,  # Kubernetes waits for 30.
    help="How long to go on forwarding after SIGTERM.  [default: 25]",
)
def command(
    forward: str,
    http: str,
    grpc: str | None,
    metrics: str | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    max_request_bytes: int,
    drain_seconds: int,
    spool: Path | None,
    max_spool_bytes: int,
    plugins: tuple[str, ...],
    **for_pipeline: object,
) -> None:
    """Score spans on their way from any app to your backend.

    Logs and metrics pass through untouched. Secrets come from the environment:

    \b
    OTEL_ATTRIBUTION_GATEWAY_TOKEN  the bearer token that senders must present
    OTEL_EXPORTER_OTLP_HEADERS      name=value,... to send to the backend
    """
    import asyncio

    from otel_attribution.schemas.settings import Settings

    with needs_extra("serve"):
        from otel_attribution.gateway.server import serve

    if tls_key and not tls_cert:
        raise AttributionError("--tls-key needs its certificate; give --tls-cert too")
    options = Options(
        forward=forward,
        metrics=metrics,
        token=os.environ.get(TOKEN_VARIABLE, "").strip(),
        http=Address.parse(http),
        grpc=None if grpc is None else Address.parse(grpc),
        tls=Tls(tls_cert, tls_key or tls_cert) if tls_cert else None,
        max_request_bytes=max_request_bytes,
        drain_seconds=drain_seconds,
        spool=spool,
        max_spool_bytes=max_spool_bytes,
    )
    settings = Settings.resolve(for_pipeline | {"plugins": ",".join(plugins) or None})
    logger, lines = logging.getLogger("otel_attribution"), _Lines()
    logger.addHandler(lines)
    logger.setLevel(logging.INFO)  # To say when a new bundle is in use.
    try:
        lost = asyncio.run(serve(options, settings, _tell))
    finally:
        logger.removeHandler(lines)
        logger.setLevel(logging.NOTSET)
    if lost:
        raise SystemExit(_LOST_SPANS)
