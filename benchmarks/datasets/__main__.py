"""`python -m benchmarks.datasets DATA OUT`."""

from pathlib import Path

import click

from benchmarks.datasets import read_corpora, write_corpora
from benchmarks.datasets.run_lists import write_lists
from otel_attribution._internal.errors import AttributionError

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("data", type=FOLDER)
@click.argument("out", type=FOLDER)
@click.option("--lists", type=FOLDER, help="Also list each corpus's runs in this folder.")
def main(data: Path, out: Path, lists: Path | None) -> None:
    """Write NAME.otlp.jsonl and NAME.labels.jsonl into OUT, for each corpus in DATA.

    benchmarks/datasets/README.md gives the layout of DATA.
    """
    try:
        corpora = read_corpora(data)
        write_corpora(corpora, out)
        if lists:
            write_lists(corpora, lists)
    except (AttributionError, OSError) as error:
        raise click.ClickException(str(error)) from None
    for name, logs in corpora.items():
        failed = sum(log.success is False for log in logs)
        click.echo(f"{name:26} {len(logs):5} runs {failed:4} failed")


if __name__ == "__main__":
    main()
