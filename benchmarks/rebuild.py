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
@click.option(
    "--token-table", "distills", is_flag=True, help="Also distil the token table. Downloads MiniLM."
)
@click.option("--without", metavar="APP", multiple=True, help="Leave an app out. Needs --out.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write only the model, to this folder.",
)
@click.pass_context
def main(
    context: click.Context, data: Path, distills: bool, without: tuple[str, ...], out: Path | None
) -> None:
    """Replace the model, the error graph and the demo's bundle in this checkout.

    DATA holds the public runs, as benchmarks/datasets/README.md describes. Nothing is written
    unless it holds every listed run.
    """
    if without and not out:
        raise click.UsageError("--without needs --out, since the bundled model has every app")
    if distills and out:
        raise click.UsageError("--token-table changes this checkout, so it cannot go with --out")
    paths = context.ensure_object(Paths)
    try:
        with TemporaryDirectory() as scratch:
            corpora = Path(scratch, "corpora")
            click.echo("Checking and converting the listed runs")
            write_corpora(run_lists.listed_runs(read_corpora(data), paths.run_lists), corpora)
            if distills:
                click.echo("Distilling the token table")
                token_table.write_table(paths.table)
            click.echo("Training the model")
            save_bundle(default.build(corpora, without), out or paths.model)
            if not out:
                _rebuild_from_model(corpora, paths)
    except (AttributionError, OSError) as error:
        raise click.ClickException(str(error)) from None


def _rebuild_from_model(corpora: Path, paths: Paths) -> None:
    """These read the installed model."""
    click.echo("Building the error graph")
    paths.graph.write_text(default_graph.build(corpora).to_json(), encoding="utf-8")
    click.echo("Training the demo's bundle")
    demo_runs = corpora.with_name("demo.jsonl")
    record.main([str(demo_runs)], standalone_mode=False)
    if cli(["train", str(demo_runs), "--out", str(paths.demo)], standalone_mode=False):
        raise AttributionError("the demo's bundle was not written")


if __name__ == "__main__":
    main()
