"""`calibrate`: fit everything but the VAE to an app's runs, without torch."""

import shutil
from dataclasses import replace
from pathlib import Path

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution.cli.fitting import deliver, fitting_options, read_runs
from otel_attribution.cli.options import PATH
from otel_attribution.cli.output import tell, warn
from otel_attribution.schemas.rules import Rules


@click.command("calibrate")
@fitting_options
@click.option("--model", type=PATH, metavar="DIR", help="Start from this bundle, not the default.")
@click.option(
    "--refuse-worse",
    is_flag=True,
    help="For scheduled use: exit 1 and keep the bundle in --out if the runs are worse or too few.",
)
def command(
    paths: tuple[Path, ...],
    out: Path,
    labels: Path | None,
    rate: float,
    seed: int,
    rules: Rules,
    model: Path | None,
    refuse_worse: bool,
) -> None:
    """Fit a bundle to your app's runs and their outcomes, without torch.

    With --model, give runs that the bundle was not trained on, or the thresholds come out too
    tight.
    """
    from otel_attribution.bundle import is_bundle, load_bundle
    from otel_attribution.error_graph.inference import BUNDLE_GRAPH
    from otel_attribution.training.fitting import calibrate, starting_from
    from otel_attribution.training.trouble import WorseRunsError

    base = load_bundle(model)
    try:
        old = load_bundle(out) if refuse_worse and is_bundle(out) else None
    except AttributionError as error:
        old = None
        warn(f"the old bundle will be replaced without a comparison: {error}")
    runs = read_runs(paths, labels, out, seed, rules)
    fit_config = replace(starting_from(base.manifest), command="calibrate", rate=rate, seed=seed)
    try:
        bundle = calibrate(runs, base.extractor.vae, fit_config, warn, no_worse_than=old)
    except WorseRunsError as refusal:
        tell("error", str(refusal))
        raise click.exceptions.Exit(1) from None
    deliver(bundle, out)
    if model and (graph := model.expanduser() / BUNDLE_GRAPH).is_file():
        draft = shutil.copyfile(graph, out / f".{BUNDLE_GRAPH}")
        draft.replace(out / BUNDLE_GRAPH)
