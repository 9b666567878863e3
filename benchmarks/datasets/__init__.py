"""Public agent logs, from their upstream formats to OTLP/JSON traces and labels.

README.md gives each source, its pin and the layout of the data folder. A new source is one module
with a `read` function, and one line in `READERS`.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchmarks.datasets import agentdojo, agentrx, apps, who_and_when
from benchmarks.datasets.logs import Log
from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.files import atomic_write
from otel_attribution.exporters.otlp_file import write_spans
from otel_attribution.otlp import errors

Corpora = dict[str, list[Log]]

# By the name of the source's folder.
READERS = {
    "who_and_when": who_and_when.read,
    "agentrx": agentrx.read,
    "agentdojo": agentdojo.read,
    "apps": apps.read,
}


def read_corpora(data: Path, sources: Iterable[str] = READERS) -> Corpora:
    corpora = defaultdict(list)
    for source in sources:
        try:
            for log in READERS[source](data / source):
                corpora[log.corpus].append(log)
        except AttributionError:
            raise
        except errors.MALFORMED as error:
            problem = errors.describe(error, f"a log in {source}/")
            raise AttributionError(f"{data}: {problem}; use the upstream files unchanged") from None
    if not corpora:
        raise AttributionError(f"{data} has no logs under {'/, '.join(sources)}/")
    return dict(corpora)


def write_corpora(corpora: Corpora, out: Path) -> None:
    """Write NAME.otlp.jsonl and NAME.labels.jsonl for each corpus."""
    out.mkdir(parents=True, exist_ok=True)
    for name, logs in corpora.items():
        with (
            atomic_write(out / f"{name}.otlp.jsonl") as traces,
            atomic_write(out / f"{name}.labels.jsonl") as labels,
        ):
            for log in logs:
                spans = log.spans()
                write_spans(traces, spans)
                labels.write(json.dumps(log.label(spans)) + "\n")
