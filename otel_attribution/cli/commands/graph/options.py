"""The options that `graph build` and `graph validate` share, and their checks."""

from collections.abc import Iterable
from pathlib import Path

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH, check_amount, combined, spending_options

event_options = combined(
    click.argument("labels", metavar="[LABELS]...", nargs=-1, type=PATH),
    click.option(
        "--traces", multiple=True, type=PATH, metavar="PATH", help="A trace file or folder."
    ),
    click.option(
        "--taxonomy",
        metavar="NAME",
        help="trail, mast, agentrx or a JSON file; by default, the one that the labels use.",
    ),
    click.option("--model", type=PATH, metavar="DIR", help="The bundle for the signals."),
    spending_options(
        "The judge's spending cap; default 5.", "Calls to the judge at once; default 4."
    ),
)


def input_files(labels: Iterable[Path], traces: Iterable[Path], taxonomy: str | None) -> list[Path]:
    """What the result must not overwrite."""
    from otel_attribution.error_graph.labels import label_files

    return [*label_files(labels), *traces, *([Path(taxonomy)] if taxonomy else [])]


def check_judging(traces: tuple[Path, ...], max_dollars: float) -> None:
    if not traces:
        raise AttributionError("the judge needs the traces to read; pass --traces PATH")
    if any(str(path) == output.STDOUT or path.is_fifo() for path in traces):
        raise AttributionError("with a judge the traces are read twice; save them to a file")
    check_amount(max_dollars)
