"""`train`: fit a whole model to an app's runs."""

from dataclasses import replace
from pathlib import Path

import click

from otel_attribution._internal.errors import needs_extra
from otel_attribution.cli.fitting import deliver, fitting_options, read_runs
from otel_attribution.cli.output import warn
from otel_attribution.schemas.rules import Rules


@click.command("train")
@fitting_options
@click.option("--from-scratch", is_flag=True, help="Do not start from the bundled ranker.")
@click.option(
    "--config",
    type=click.Choice(["predictive", "paper"]),
    default="predictive",
    help="`paper` is our reading of DUOTRACE's first version, as a baseline.",
)
def command(
    paths: tuple[Path, ...],
    out: Path,
    labels: Path | None,
    rate: float,
    seed: int,
    rules: Rules,
    from_scratch: bool,
    config: str,
) -> None:
    """Train a model on your app's runs.

    The runs need no labels, but most of the unlabelled ones should be healthy. A false-alarm rate
    of 1% takes 99 healthy runs; a few hundred are better.
    """
    with needs_extra("train"):
        from otel_attribution.training.train import CONFIGURATIONS, train
    from rich.console import Console
    from rich.progress import Progress

    from otel_attribution.bundle import load_bundle
    from otel_attribution.training.fitting import FitConfig, starting_from

    runs = read_runs(paths, labels, out, seed, rules)
    fit_config = FitConfig() if from_scratch else starting_from(load_bundle().manifest)
    fit_config = replace(fit_config, command="train", rate=rate, seed=seed)
    warnings: list[str] = []
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task(f"Training on {len(runs):,} runs", total=1)
        bundle = train(
            runs,
            CONFIGURATIONS[config],
            fit_config,
            warnings.append,
            lambda share: progress.advance(task, share),
        )
        progress.update(task, completed=1)
    for warning in warnings:
        warn(warning)
    deliver(bundle, out)
