"""`analyze`: trace files in, reports out."""

import json
from pathlib import Path

import click


@click.command("analyze")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--model", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True)
def command(paths: tuple[Path, ...], model: Path | None, as_json: bool) -> None:
    """Score trace files and name the step that broke each run."""
    from otel_attribution.analysis import Analyzer
    from otel_attribution.cli.output import warn
    from otel_attribution.ingest.files import load_traces

    analyzer = Analyzer(model)
    for trace in load_traces(paths, warn):
        click.echo(json.dumps(analyzer.analyze([trace])[0].report.to_dict()))
