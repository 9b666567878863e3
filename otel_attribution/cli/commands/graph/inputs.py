"""What `graph build` and `graph validate` share: their events, and the models that they pay."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.cli.output import STDOUT, warn
from otel_attribution.error_graph.events import Events, label_events, signal_events
from otel_attribution.error_graph.labels import choose_taxonomy, gather_labels
from otel_attribution.error_graph.locating import locate, needs_locating
from otel_attribution.ingest.files.traces import load_traces, read_traces, to_trace
from otel_attribution.llm.budget import Budget
from otel_attribution.llm.cache import Journal, JournalledModel
from otel_attribution.llm.chat import ChatModel
from otel_attribution.llm.client import LiteLLM
from otel_attribution.llm.errors import ModelError
from otel_attribution.llm.runner import attempt_each
from otel_attribution.schemas.steps import Trace
from otel_attribution.schemas.taxonomy import Taxonomy, load_taxonomy

_RESUMABLE = (ModelError, KeyboardInterrupt, SystemExit)


@dataclass(slots=True)
class Corpus:
    taxonomy: Taxonomy
    events: dict[str, Events]  # By trace id.
    provenance: list[str]


class Spending:
    """One cap and one journal for all the models of a command whose result goes to `out`.

    However its block ends, it says what was spent.
    """

    def __init__(self, out: Path, max_dollars: float) -> None:
        is_file = str(out) != STDOUT and (out.is_file() or not out.exists())
        self.journal = Journal(out.with_name(f"{out.name}.journal") if is_file else None)
        self._budget = Budget(max_dollars)

    def model(self, name: str) -> ChatModel:
        model = LiteLLM(name, self._budget, temperature=0)
        if not model.has_known_price:
            warn(f"{name} has no known price, so the cap counts it as a large hosted model")
        return JournalledModel(model, name, self.journal)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        spent, journal = self._budget.spent, self.journal
        if tokens := spent.input_tokens + spent.output_tokens:
            output.say(f"Spent ${spent.dollars:.2f} on {tokens:,} tokens.")
        if journal.reused:
            taken = plural(journal.reused, "answer")
            output.say(f"Took {taken} from {journal.path}; delete that file to ask anew.")
        if journal.path and journal.path.exists() and isinstance(error, _RESUMABLE):
            output.say("The answers so far are kept: the same command resumes from here.")


def read_corpus(
    label_paths: Sequence[Path], traces: Sequence[Path], taxonomy: str | None, model: Path | None
) -> Corpus:
    """Events from the labels' errors, or where they name none, from the signals."""
    if not label_paths and not traces:
        raise AttributionError("give a labels file, or --traces PATH to use the built-in signals")
    labels = gather_labels(label_paths)
    names = dict.fromkeys(error.category for label in labels.values() for error in label.errors)
    if names:
        chosen = choose_taxonomy(names, taxonomy, warn)
        events = label_events(labels, chosen, read_traces(traces, warn) if traces else None, warn)
        sources = ", ".join(path.name or str(path) for path in label_paths[:5])
        return Corpus(chosen, events, [f"Events from the labels in {sources}."])
    if not traces:
        raise AttributionError(
            "too little data for a graph: the labels list no errors; add some, "
            "or pass --traces PATH to use the built-in signals"
        )
    if taxonomy and load_taxonomy(taxonomy) is not load_taxonomy("trail"):
        raise AttributionError("the signals use TRAIL's categories; drop --taxonomy, or add labels")
    if labels:
        warn("the labels list no errors, so the events come from the built-in signals")
    return _from_signals(traces, model)


def locate_events(
    corpus: Corpus, paths: Sequence[Path], judge: ChatModel, concurrency: int
) -> None:
    """Give a place to the events that have none."""
    wanted = {name for name, events in corpus.events.items() if needs_locating(events)}
    traces = load_chosen(paths, wanted)

    def work(trace: Trace) -> Events:
        return locate(trace, corpus.events[trace.trace_id], corpus.taxonomy, judge)

    failures = 0
    for trace, located in attempt_each(work, traces, concurrency):
        failures += located is None
        corpus.events[trace.trace_id] = located or corpus.events[trace.trace_id]
    if failures:
        warn(f"the judge gave no usable places for {failures:,} of {plural(len(traces), 'trace')}")
    if placed := len(traces) - failures:
        corpus.provenance.append(f"Onsets in {plural(placed, 'trace')} are model-labelled.")


def load_chosen(paths: Sequence[Path], trace_ids: Collection[str]) -> list[Trace]:
    """A second pass, so that only these traces are held. The first gave the warnings."""
    groups = read_traces(paths, lambda _: None) if trace_ids else ()
    return [to_trace(group) for group in groups if group.trace_id in trace_ids]


def _from_signals(paths: Sequence[Path], model: Path | None) -> Corpus:
    # Imported here because it loads onnxruntime, which labels do not need.
    from otel_attribution.analysis import Analyzer

    analyzer, traces = Analyzer(model), (trace for trace in load_traces(paths, warn) if trace.runs)
    events = {each.trace.trace_id: signal_events(each) for each in analyzer.stream(traces)}
    made_by = f"Events from the built-in signals, with model {analyzer.bundle.manifest.version}."
    return Corpus(load_taxonomy("trail"), events, [made_by])
