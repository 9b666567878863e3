"""Options and types that several commands share."""

import math
from collections.abc import Callable
from functools import reduce
from pathlib import Path

import click

PATH = click.Path(path_type=Path, allow_dash=True, readable=False)

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def combined(*options: Decorator) -> Decorator:
    """One decorator that adds these options, in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def spending_options(cap_help: str, concurrency_help: str) -> Decorator:
    dollars, threads = click.FloatRange(0, min_open=True), click.IntRange(1, 64)
    return combined(
        click.option("--max-dollars", type=dollars, default=5.0, metavar="USD", help=cap_help),
        click.option("--concurrency", type=threads, default=4, metavar="N", help=concurrency_help),
    )


def check_amount(max_dollars: float) -> None:
    if math.isnan(max_dollars):  # NaN passes click's range.
        raise click.BadParameter("give an amount, such as 5", param_hint="--max-dollars")
