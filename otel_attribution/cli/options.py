"""Options and types that several commands share."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.plugins import load_plugins
from otel_attribution.cli import output
from otel_attribution.schemas.rules import Rules

PATH = click.Path(path_type=Path, allow_dash=True, readable=False)

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def combined(*options: Decorator) -> Decorator:
    """One decorator that adds these options, in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def _load_plugins(_context: click.Context, _option: click.Parameter, names: list[str]) -> None:
    load_plugins(names)


def _load_rules(_context: click.Context, _option: click.Parameter, path: Path | None) -> Rules:
    from otel_attribution.scoring.rules_file import load_rules

    return load_rules(path)


model_option = click.option(
    "--model",
    type=PATH,
    metavar="DIR",
    envvar="OTEL_ATTRIBUTION_MODEL",
    show_envvar=True,
    help="A bundle from `train` or `calibrate`.",
)
PLUGIN_HELP = "A module or .py file that registers signals or dialects."
plugin_option = click.option(
    "--plugin",
    multiple=True,
    metavar="MODULE",
    callback=_load_plugins,
    expose_value=False,
    is_eager=True,  # Rules may name a plugin's signals.
    help=PLUGIN_HELP,
)
RULES_HELP = "A TOML file that mutes signals and declares what tools do."
# The command gets the `Rules` themselves.
rules_options = combined(
    click.option("--rules", type=PATH, metavar="FILE", callback=_load_rules, help=RULES_HELP),
    plugin_option,
)


def spending_options(cap_help: str, concurrency_help: str) -> Decorator:
    dollars, threads = click.FloatRange(0, min_open=True), click.IntRange(1, 64)
    return combined(
        click.option("--max-dollars", type=dollars, default=5.0, metavar="USD", help=cap_help),
        click.option("--concurrency", type=threads, default=4, metavar="N", help=concurrency_help),
    )


def check_amount(max_dollars: float) -> None:
    if math.isnan(max_dollars):  # NaN passes click's range.
        raise click.BadParameter("give an amount, such as 5", param_hint="--max-dollars")


# What `graph build` and `graph validate` read their events from.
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
    model_option,
    rules_options,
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
