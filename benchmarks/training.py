"""Time and memory of `train`, `calibrate` and `analyze`, against reading the same file.

Run as `python -m benchmarks.training CORPORA`, on the folder that `benchmarks.datasets` wrote.
"""

import json
import sys
import tempfile
from pathlib import Path
from random import Random

from benchmarks.processes import COMMAND, measure
from otel_attribution.exporters.otlp_file import write_spans
from otel_attribution.ingest.files.traces import read_traces

RUNS = 1000


def sample(corpora: Path, folder: Path) -> tuple[Path, Path, int]:
    """Runs drawn from all the corpora, their labels, and their number of spans."""
    groups = list(read_traces(sorted(corpora.glob("*.otlp.jsonl")), print))
    chosen = Random(0).sample(groups, RUNS)
    wanted = {group.spans[0].trace_id for group in chosen}
    traces, labels = folder / "runs.jsonl", folder / "labels.jsonl"
    with traces.open("w") as stream:
        for group in chosen:
            write_spans(stream, group.spans)
    lines = (line for path in corpora.glob("*.labels.jsonl") for line in path.open())
    labels.write_text("".join(line for line in lines if json.loads(line)["trace_id"] in wanted))
    return traces, labels, sum(len(group.spans) for group in chosen)


def main(corpora: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        traces, labels, spans = sample(corpora, folder)
        fitting = (traces, "--labels", labels, "--out", folder / "model")
        results = {
            "`doctor`, which only reads": measure(*COMMAND, "doctor", traces),
            "`calibrate`": measure(*COMMAND, "calibrate", *fitting),
            "`train`": measure(*COMMAND, "train", *fitting),
            "`analyze --json`": measure(
                *COMMAND, "analyze", traces, "--json", "--model", folder / "model"
            ),
        }
    baseline = next(iter(results.values())).wall_seconds
    print(f"| {RUNS:,} runs, {spans:,} spans | seconds | times reading | spans a second | MB |")
    print("|---|---|---|---|---|")
    for name, (seconds, _, megabytes) in results.items():
        speed = f"{seconds / baseline:.1f} | {spans / seconds:,.0f}"
        print(f"| {name} | {seconds:.1f} | {speed} | {megabytes:,.0f} |")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
