"""The lists of the runs that the bundled model is fitted on: NAME.txt for each corpus.

A line is a run's checksum and its key. A run is found by its checksum, so a later version of a data
set, with more runs or in another order, gives the same corpus.
"""

from dataclasses import replace
from pathlib import Path

from benchmarks.datasets import Corpora
from otel_attribution._internal.errors import AttributionError

BUNDLED = Path(__file__).with_name("runs")


def write_lists(corpora: Corpora, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, logs in corpora.items():
        lines = "".join(f"{log.checksum} {log.key}\n" for log in logs)
        (folder / f"{name}.txt").write_text(lines, encoding="utf-8", newline="\n")


def listed_runs(corpora: Corpora, folder: Path = BUNDLED) -> Corpora:
    """Exactly the listed runs, in the lists' order and under their keys."""
    selected = {}
    for path in sorted(folder.glob("*.txt")):
        found = {log.checksum: log for log in corpora.get(path.stem, ())}
        listed = [line.split(" ", 1) for line in path.read_text(encoding="utf-8").splitlines()]
        if missing := [key for checksum, key in listed if checksum not in found]:
            raise AttributionError(
                f"{len(missing)} of the {len(listed)} listed runs of {path.stem} are missing or "
                f"changed, such as {missing[0]}; see benchmarks/datasets/README.md for the sources"
            )
        selected[path.stem] = [replace(found[checksum], key=key) for checksum, key in listed]
    return selected
