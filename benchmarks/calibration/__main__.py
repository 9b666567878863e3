"""`python -m benchmarks.calibration CORPORA TABLE`, on the output of `benchmarks.datasets`."""

from functools import partial
from pathlib import Path

import click

from benchmarks.calibration import incidents, labels

TABLES = {
    "incidents": incidents.rows,
    "generated": incidents.generated_rows,
    "labels": labels.rows,
    "agentdojo": labels.agentdojo_rows,
    "train": partial(labels.rows, trains=True),
}


@click.command()
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("table", type=click.Choice(list(TABLES)))
@click.argument("names", nargs=-1)
def main(corpora: Path, table: str, names: tuple[str, ...]) -> None:
    """Print one table, for the corpora that are named or else for its usual ones."""
    for number, row in enumerate(TABLES[table](corpora, names)):
        click.echo(f"| {' | '.join(row)} |")
        if not number:
            click.echo("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
