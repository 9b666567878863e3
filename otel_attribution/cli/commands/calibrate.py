"""`calibrate`: fit everything but the VAE to an app's runs, without torch."""

from dataclasses import replace
from pathlib import Path

import click

from otel_attribution.cli.fitting import deliver, fitting_options, read_runs
from otel_attribution.cli.options import PATH
from otel_attribution.cli.output import warn
from otel_attribution.schemas.rules import Rules


@click.command("calibrate")
@fitting_options
@click.option("--model", type=PATH, metavar="DIR", help="Start from this bundle, not the default.")
def command(
    paths: tuple[Path, ...],
    out: Path,
    labels: Path | None,
    rate: float,
    seed: int,
    rules: Rules,
    model: Path | None,
) -> None:
    """Fit thresholds and the run memory to your app, without torch.

    With --model, give runs that the bundle was not trained on, or the thresholds come out too
    tight.
    """
    from otel_attribution.bundle import load_bundle
    from otel_attribution.error_graph.inference import BUNDLE_GRAPH
    from otel_attribution.training.fitting import calibrate, starting_from

    base = load_bundle(model)
    runs = read_runs(paths, labels, out, seed, rules)
    fit_config = replace(starting_from(base.manifest), command="calibrate", rate=rate, seed=seed)
    deliver(calibrate(runs, base.extractor.vae, fit_config, warn), out)
    if model and (graph := model.expanduser() / BUNDLE_GRAPH).is_file():
        (out / BUNDLE_GRAPH).write_bytes(graph.read_bytes())
