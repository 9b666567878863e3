"""What `train` and `calibrate` share: their options, their input and their closing summary."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_attribution._internal.text import plural
from otel_attribution.cli.options import PATH, combined, rules_options
from otel_attribution.cli.output import warn
from otel_attribution.schemas.rules import Rules

if TYPE_CHECKING:
    from otel_attribution.bundle import Bundle
    from otel_attribution.training.examples import LabeledRun


def _rate(_context: click.Context, _option: click.Parameter, text: str) -> float:
    text = text.strip()
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0.0
    if not 1e-6 <= rate <= 0.5:
        raise click.BadParameter(f"{text!r} is not a share up to a half, such as 0.01 or 1%")
    return rate


fitting_options = combined(
    click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH),
    click.option("--out", required=True, type=PATH, metavar="DIR", help="Where the bundle goes."),
    click.option("--labels", type=PATH, metavar="FILE", help="Outcomes and root causes, if known."),
    click.option(
        "--false-alarm-rate",
        "rate",
        callback=_rate,
        metavar="RATE",
        default="1%",
        show_default=True,
        help="The share of healthy runs that may be flagged.",
    ),
    click.option(
        "--seed", type=click.IntRange(0, 2**32), default=0, metavar="N", help="Default 0."
    ),
    rules_options,
)


def read_runs(
    paths: Sequence[Path], labels: Path | None, out: Path, seed: int, rules: Rules
) -> list[LabeledRun]:
    from otel_attribution.bundle import check_destination
    from otel_attribution.ingest.files.labels import read_labels
    from otel_attribution.ingest.files.traces import load_traces
    from otel_attribution.training.examples import label_runs

    check_destination(out)
    known = read_labels(labels) if labels else {}
    return label_runs((trace.under(rules) for trace in load_traces(paths, warn)), known, seed, warn)


def deliver(bundle: Bundle, out: Path) -> None:
    from otel_attribution.bundle import save_bundle

    save_bundle(bundle, out)
    manifest = bundle.manifest
    made, calibration = manifest.provenance, manifest.calibration
    runs = f"{plural(made.healthy_runs, 'healthy run')} and {made.failed_runs:,} failed"
    click.echo(f"Wrote bundle {manifest.version} to {out}, from {runs}.")
    if calibration:
        click.echo(f"It flags about {100 * calibration.false_alarm_rate:.2g}% of healthy runs.")
    click.echo(f"  try it:    otel-attribution analyze PATH --model {shlex.quote(str(out))}")
    if calibration and calibration.false_alarm_rate > 2 * calibration.requested_rate:
        click.echo("  Record more runs and fit again before you alert on it.")
    else:
        click.echo(f"  deploy it: AttributionSpanProcessor(exporter, model={str(out)!r})")
