"""`fetch`: whole traces from a backend, as a file for any other command."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click
from rich import progress as bars
from rich.console import Console

from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH

if TYPE_CHECKING:
    from otel_attribution.fetching.query import Query


@click.command("fetch")
@click.option("--jaeger", metavar="URL", help="Jaeger's UI, such as http://localhost:16686.")
@click.option("--tempo", metavar="URL", help="Tempo's API, such as http://localhost:3200.")
@click.option("--phoenix", metavar="URL", help="Phoenix, such as http://localhost:6006.")
@click.option("--service", metavar="NAME", help="A service, or a Phoenix project; default all.")
@click.option("--since", metavar="TIME", default="24h", help="An age or ISO time; default 24h.")
@click.option("--until", metavar="TIME", default="0s", help="An age or ISO time; default now.")
@click.option(
    "--where",
    metavar="KEY=VALUE",
    multiple=True,
    help="Only traces with a span that has this attribute.",
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Stop after this many traces.")
@click.option("--tenant", metavar="NAME", help="The tenant in Jaeger or Tempo.")
@click.option("--header", metavar="'NAME: VALUE'", multiple=True, help="A header to send.")
@click.option("--out", type=PATH, default="-", metavar="FILE", help="Default: standard output.")
def command(
    service: str | None,
    since: str,
    until: str,
    where: tuple[str, ...],
    limit: int | None,
    tenant: str | None,
    header: tuple[str, ...],
    out: Path,
    **urls: str | None,
) -> None:
    """Download whole traces from Jaeger, Tempo or Phoenix.

    They are written as OTLP/JSON lines, which every other command reads. If a download to --out is
    interrupted, run the same command again to resume it.

    \b
    OTEL_ATTRIBUTION_FETCH_HEADERS  name=value,... to send; the place for credentials
    PHOENIX_API_KEY                 Phoenix's key
    """
    from otel_attribution.fetching.api import Api
    from otel_attribution.fetching.download import BACKENDS, download, partial_warnings
    from otel_attribution.fetching.query import Progress, Query, Window, parse_time

    chosen = [(BACKENDS[name], url) for name, url in urls.items() if url is not None]
    if len(chosen) != 1:
        raise click.UsageError("give one of --jaeger, --tempo and --phoenix")
    [(backend, url)], now = chosen, datetime.now(UTC)
    query = Query(Window(parse_time(since, now), parse_time(until, now)), service, _pairs(where))
    headers = backend.headers(_headers(header), tenant)
    seen: set[str] = set()
    with closing(Api(url, headers)) as api:
        source = [api.shown_url, headers.get(backend.tenant_header or ""), service, where]
        with _open(out, source, query, seen) as stream, _bar() as bar:
            task, count = bar.add_task("Searching", total=1), len(seen)
            progress = Progress(cache(output.warn), lambda share: bar.advance(task, share), seen)
            wanted = limit and max(limit - count, 0)
            for _ in islice(download(backend, api, query, progress, stream), wanted):
                count += 1
                bar.update(task, description=plural(count, "trace"))
            for warning in partial_warnings(progress):
                output.warn(warning)
            if not count:
                output.warn(f"no trace matches from {query.window}; check --service and --since")
    output.say(f"Fetched {plural(count, 'trace')} from {backend.name}.")


def _pairs(where: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in where]
    if not all(key.strip() and equals for key, equals, _ in pairs):
        raise click.BadParameter("write it as KEY=VALUE", param_hint="--where")
    return {key.strip(): value for key, _, value in pairs}


def _headers(lines: tuple[str, ...]) -> dict[str, str]:
    from otel_attribution._internal.http import checked_headers

    parts = [line.partition(":") for line in lines]
    pairs = [(name, value if colon else None) for name, colon, value in parts]
    return checked_headers(pairs, "--header is malformed; write 'Name: value' in ASCII")


def _open(
    out: Path, source: object, query: "Query", seen: set[str]
) -> AbstractContextManager[TextIO]:
    is_stream = str(out) == output.STDOUT or (out.exists() and not out.is_file())
    return output.open_output(out) if is_stream else _resuming(out, source, query, seen)


@contextmanager
def _resuming(out: Path, source: object, query: "Query", seen: set[str]) -> Iterator[TextIO]:
    from otel_attribution.fetching.resuming import ResumableFile

    file = ResumableFile(out, source)
    try:
        with file.writing(query.window, seen) as stream:
            if seen:
                output.say(f"Resuming after {plural(len(seen), 'trace')}.")
            yield stream
    finally:
        if file.draft.exists():
            output.say(f"What was downloaded is in {file.draft}; run the command again to resume.")


def _bar() -> bars.Progress:
    console = Console(stderr=True)
    return bars.Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )
