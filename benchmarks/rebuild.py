"""Rebuild every fitted file that ships. `make model DATA=...` runs this."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.datasets import read_corpora, run_lists, write_corpora
from otel_attribution._internal.errors import AttributionError
from otel_attribution.bundle import DEFAULT_BUNDLE, save_bundle
from otel_attribution.cli.main import main as cli
from otel_attribution.demo import pipeline, record
from otel_attribution.error_graph.inference import DEFAULT_GRAPH
from otel_attribution.scoring.text.encoders import TABLE_FILE
from otel_attribution.training import default, default_graph, token_table


@dataclass(frozen=True, slots=True)
class Paths:
    run_lists: Path = run_lists.BUNDLED
    table: Path = TABLE_FILE
    model: Path = DEFAULT_BUNDLE
    graph: Path = DEFAULT_GRAPH
    demo: Path = pipeline.BUNDLE


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.pass_context
def main(context: click.Context, data: Path) -> None:
    """Replace the token table, the model, the error graph and the demo's bundle in this checkout.

    DATA holds the public runs, as benchmarks/datasets/README.md describes. Nothing is written
    unless it holds every listed run.
    """
    try:
        rebuild(data, context.ensure_object(Paths))
    except (AttributionError, OSError) as error:
        raise click.ClickException(str(error)) from None


def rebuild(data: Path, paths: Paths) -> None:
    """Each stage reads the installed files of the stages before it."""
    with TemporaryDirectory() as scratch:
        corpora, demo_runs = Path(scratch, "corpora"), Path(scratch, "demo.jsonl")
        click.echo("1/5 Checking and converting the listed runs")
        write_corpora(run_lists.listed_runs(read_corpora(data), paths.run_lists), corpora)
        click.echo("2/5 Distilling the token table")
        token_table.write_table(paths.table)
        click.echo("3/5 Training the model")
        save_bundle(default.build(corpora), paths.model)
        click.echo("4/5 Building the error graph")
        paths.graph.write_text(default_graph.build(corpora).to_json(), encoding="utf-8")
        click.echo("5/5 Training the demo's bundle")
        record.main([str(demo_runs)], standalone_mode=False)
        if cli(["train", str(demo_runs), "--out", str(paths.demo)], standalone_mode=False):
            raise AttributionError("the demo's bundle was not written")


if __name__ == "__main__":
    main()
