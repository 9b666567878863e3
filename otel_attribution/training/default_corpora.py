"""Read the public corpora that the bundled model is fitted on, by app.

Their folder holds NAME.otlp.jsonl and NAME.labels.jsonl for each, as `benchmarks.datasets` writes.
"""

from collections import defaultdict
from itertools import accumulate
from pathlib import Path

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.schemas.labels import Label, LabelledError
from otel_attribution.training.examples import LabeledRun, label_runs

Apps = dict[str, list[LabeledRun]]

# So that no one app outweighs the others. Whole, the coding agent's would be a third of all steps.
MAX_CORPUS_STEPS = 7000


class _CorpusLabel(Label):
    app: str  # Corpora that share tasks or tools are one app, and are left out together.
    labelled_by: str | None = None
    error_span_ids: tuple[str, ...] = ()


def corpus_files(folder: Path) -> list[Path]:
    if not (files := sorted(folder.glob("*.otlp.jsonl"))):
        raise AttributionError(f"{folder} holds no *.otlp.jsonl files")
    return files


def labels_file(corpus: Path) -> Path:
    return corpus.with_name(corpus.name.replace(".otlp.", ".labels."))


def read_apps(folder: Path, seed: int, warn: Warn, max_steps: int = MAX_CORPUS_STEPS) -> Apps:
    """Every run with a labelled cause, and a sample of the others up to `max_steps` a corpus."""
    apps = defaultdict(list)
    for file in corpus_files(folder):
        with labels_file(file).open(encoding="utf-8") as lines:
            labels = {each.trace_id: each for each in map(_CorpusLabel.model_validate_json, lines)}
        for label in labels.values():
            label.errors += [LabelledError(category="", span_id=i) for i in label.error_span_ids]
        app = next(iter(labels.values())).app
        is_injected = any(label.labelled_by == "fault injector" for label in labels.values())
        runs = label_runs(load_traces([file], warn), labels, seed, warn)
        totals = accumulate(len(each.run.steps) * (not each.cause_weights) for each in runs)
        for labeled, total in zip(runs, totals, strict=True):
            labeled.run.service = app
            labeled.run.synthetic = is_injected and bool(labeled.cause_weights)
            if labeled.cause_weights or total <= max_steps:
                apps[app].append(labeled)
    return dict(apps)
