"""Time and memory of `train`, `calibrate` and `analyze`, against reading the same file.

Run as `python -m benchmarks.training CORPORA [RUNS [COMMAND...]]`, on the folder that
`benchmarks.datasets` wrote.
"""

import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import click

from benchmarks.processes import COMMAND, measure
from otel_attribution.exporters.otlp_file import write_spans
from otel_attribution.ingest.files.traces import read_traces

COMMANDS = ("calibrate", "train", "analyze")


def sample(corpora: Path, folder: Path, count: int) -> tuple[Path, Path, int]:
    """Runs drawn from all the corpora, their labels, and their number of spans."""
    groups = list(read_traces(sorted(corpora.glob("*.otlp.jsonl")), print))
    chosen = Random(0).sample(groups, count)
    wanted = {group.spans[0].trace_id for group in chosen}
    traces, labels = folder / "runs.jsonl", folder / "labels.jsonl"
    with traces.open("w") as stream:
        for group in chosen:
            write_spans(stream, group.spans)
    lines = (line for path in corpora.glob("*.labels.jsonl") for line in path.open())
    labels.write_text("".join(line for line in lines if json.loads(line)["trace_id"] in wanted))
    return traces, labels, sum(len(group.spans) for group in chosen)


@click.command()
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("runs", type=int, default=1000)
@click.argument("commands", nargs=-1, type=click.Choice(COMMANDS))
def main(corpora: Path, runs: int, commands: tuple[str, ...]) -> None:
    """`doctor`, which only reads, is the baseline."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # In a child, since Linux counts a parent's memory in the peak of each process it starts.
        with ProcessPoolExecutor(1) as pool:
            traces, labels, spans = pool.submit(sample, corpora, folder, runs).result()
        fitting = ("--labels", labels, "--out", folder / "model")
        options = {"calibrate": fitting, "train": fitting, "doctor": ()}
        options["analyze"] = ("--json", "--model", folder / "model")
        results = {
            name: measure(*COMMAND, name, traces, *options[name])
            for name in ("doctor", *(commands or COMMANDS))
        }
    print(f"| {runs:,} runs, {spans:,} spans | CPU seconds | relative to `doctor` | MB |")
    print("|---|---|---|---|")
    for name, (_, seconds, megabytes) in results.items():
        ratio = seconds / results["doctor"].cpu_seconds
        print(f"| `{name}` | {seconds:.1f} | {ratio:.1f} | {megabytes:,.0f} |")


if __name__ == "__main__":
    main()
