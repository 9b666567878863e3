"""The judge's options, which `analyze` and `evaluate` share, and what is done with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import plural
from otel_attribution.cli import output

if TYPE_CHECKING:
    from collections import Counter

    from otel_attribution.judge.config import Judge
    from otel_attribution.judge.offline import OfflineJudge
    from otel_attribution.judge.verdict_file import VerdictFile
    from otel_attribution.llm.batch import Batch
    from otel_attribution.llm.client import LiteLLM
    from otel_attribution.schemas.report import Analysis
    from otel_attribution.schemas.span import Span
    from otel_attribution.schemas.taxonomy import Taxonomy

    Analyses = Iterable[tuple[list[Span], Analysis]]

_FILE: dict[str, Any] = {"type": click.Path(path_type=Path, dir_okay=False), "metavar": "FILE"}
_POSITIVE = click.FloatRange(min=0, min_open=True)
_OPTIONS: dict[str, dict[str, Any]] = {
    "--judge": {
        "metavar": "MODEL",
        "help": "Send redacted excerpts of runs to a language model, such as openai/gpt-4o.",
    },
    "--judge-all": {"is_flag": True, "help": "Judge unflagged runs too."},
    "--strategy": {
        "type": click.Choice(["edge", "all-at-once", "step-by-step", "binary-search"]),
        "default": "edge",
        "help": "How to question the judge.  [default: edge]",
    },
    "--guidance": {
        "type": click.Choice(["two-stage", "static", "none"]),
        "help": "How the judge uses the graph.  [default: two-stage for edge, else none]",
    },
    "--graph": _FILE | {"help": "A graph from `graph build`, in place of the model's."},
    "--taxonomy": {"metavar": "NAME", "help": "trail (the default), mast, agentrx or a file."},
    "--no-distill": {"is_flag": True, "help": "Show the judge every step, not the top fifth."},
    "--max-prompt-tokens": {
        "type": click.IntRange(min=2000),
        "metavar": "N",
        "help": "The budget of one prompt.  [default: 3800 to 9800; 100000 with --no-distill]",
    },
    "--max-dollars": {
        "type": _POSITIVE,
        "default": 5.0,
        "metavar": "USD",
        "help": "Stop judging before spending more.  [default: 5]",
    },
    "--call-timeout": {
        "type": click.FloatRange(min=0, min_open=True, max=86_400),
        "default": 180.0,
        "metavar": "SECONDS",
        "help": "For one call and its retries.  [default: 180]",
    },
    "--concurrency": {
        "type": click.IntRange(1, 256),
        "default": 4,
        "metavar": "N",
        "help": "Traces to judge at once.  [default: 4]",
    },
    "--verdicts": _FILE | {"help": "Save verdicts here as labels, and reuse those it holds."},
    "--write-requests": _FILE | {"help": "Make no call: write an OpenAI Batch input file."},
    "--read-replies": _FILE
    | {"multiple": True, "help": "Make no call: read a Batch output file. Repeat for each round."},
}


@dataclass(frozen=True, slots=True)
class JudgeOptions:
    judge: str
    strategy: str
    guidance: str | None
    taxonomy: str | None
    no_distill: bool
    max_prompt_tokens: int | None
    max_dollars: float
    call_timeout: float
    concurrency: int
    write_requests: Path | None
    read_replies: tuple[Path, ...]
    judge_all: bool = True
    graph: Path | None = None
    verdicts: Path | None = None

    @property
    def is_batch(self) -> bool:
        return bool(self.write_requests or self.read_replies)

    @property
    def threads(self) -> int:
        return 1 if self.is_batch else self.concurrency


def judge_options(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds the options to a command, which gets them as `judging`; None without `--judge`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def gather(**given: Any) -> None:
            own = {f.name: given.pop(f.name) for f in fields(JudgeOptions) if f.name in given}
            command(judging=_checked(own), **given)

        decorated: Callable[..., None] = gather
        for flag, settings in reversed(_OPTIONS.items()):
            if flag not in without:
                decorated = click.option(flag, **settings)(decorated)
        return decorated

    return decorate


def _checked(given: dict[str, Any]) -> JudgeOptions | None:
    if given["judge"] is None:
        source = click.get_current_context().get_parameter_source
        for name in (name for name in given if source(name) is ParameterSource.COMMANDLINE):
            raise click.UsageError(
                f"--{name.replace('_', '-')} is for the judge; add --judge MODEL"
            )
        return None
    options = JudgeOptions(**given)
    if not options.judge.strip():
        raise click.UsageError("--judge is empty; name a model, such as openai/gpt-4o")
    if not options.max_dollars > 0 or not options.call_timeout > 0:  # NaN passes click's range.
        raise click.UsageError("--max-dollars and --call-timeout take a number above 0")
    written = [path for path in (options.verdicts, options.write_requests) if path]
    if output.STDOUT in map(str, written):
        raise click.UsageError("the report takes standard output; name a file for the judge's")
    kept = {path.resolve() for path in (*options.read_replies, options.graph) if path}
    if len(kept | {path.resolve() for path in written}) < len(kept) + len(written):
        raise click.UsageError("the judge would overwrite one of its own files; name another")
    return options


def make_judge(
    options: JudgeOptions, bundle: Path | None, taxonomy: Taxonomy | None = None
) -> Judge:
    from otel_attribution.error_graph.inference import bundle_graph, load_graph
    from otel_attribution.judge.config import Judge, edges_in
    from otel_attribution.schemas.taxonomy import BUILT_IN, load_taxonomy

    graph = load_graph(options.graph) if options.graph else bundle_graph(bundle)
    usual = graph.taxonomy if options.graph and graph.taxonomy in BUILT_IN else "trail"
    taxonomy = taxonomy or load_taxonomy(options.taxonomy or usual)
    ends = (end for edge in graph.edges for end in (edge.source, edge.target))
    if options.graph and (alien := next((end for end in ends if not taxonomy.find(end)), None)):
        raise AttributionError(
            f"{options.graph}: {alien!r} is not in the {taxonomy.name} taxonomy; "
            "give the graph's own with --taxonomy"
        )
    return Judge(
        options.judge,
        options.strategy,
        options.guidance or ("two-stage" if options.strategy == "edge" else "none"),
        edges_in(graph, taxonomy),
        taxonomy,
        distill=not options.no_distill,
        max_tokens=options.max_prompt_tokens,
        every_run=options.judge_all,
    )


@contextmanager
def judging_pass(
    options: JudgeOptions | None, bundle: Path | None, inputs: Iterable[Path]
) -> Iterator[Callable[[Analyses], Analyses]]:
    """A function that puts the judge's verdicts into a stream of analyses."""
    if options is None:
        yield lambda analyses: analyses
        return
    from otel_attribution.judge.offline import with_long_texts
    from otel_attribution.judge.verdicts import apply_verdict
    from otel_attribution.llm.runner import in_order

    judge = make_judge(options, bundle)
    with open_session(options, inputs) as session:

        def work(pair: tuple[list[Span], Analysis]) -> tuple[list[Span], Analysis]:
            spans, analysis = pair
            if not judge.wants(analysis):
                return pair
            verdict = session.verdict(judge, with_long_texts(analysis, spans))
            return spans, apply_verdict(analysis, verdict, quote=True) if verdict else analysis

        yield lambda analyses: in_order(work, analyses, options.threads)


@contextmanager
def open_session(options: JudgeOptions, inputs: Iterable[Path]) -> Iterator[OfflineJudge]:
    """Says at its end what was judged, what it cost, and what is left to do."""
    from otel_attribution.judge.offline import OfflineJudge
    from otel_attribution.llm.batch import Batch
    from otel_attribution.llm.budget import Budget
    from otel_attribution.llm.client import LiteLLM

    with ExitStack() as stack:
        saved = stack.enter_context(_saved(options.verdicts, inputs)) if options.verdicts else None
        if options.is_batch:
            path = options.write_requests
            requests = stack.enter_context(output.atomic_write(path, inputs)) if path else None
            batch = Batch(options.judge, options.read_replies, requests, output.warn)
            session = OfflineJudge(batch.model_for, saved, output.warn)
        else:
            budget = Budget(options.max_dollars)
            model = LiteLLM(options.judge, budget, timeout_seconds=options.call_timeout)
            session = OfflineJudge(lambda _: model, saved, output.warn)
        yield session
    rest = _next_round(batch, options) if options.is_batch else _cost(model)
    output.tell("judge", f"{_done(session.tally)}; {rest}")


@contextmanager
def _saved(path: Path, inputs: Iterable[Path]) -> Iterator[VerdictFile]:
    from otel_attribution.judge.verdict_file import VerdictFile

    if path.exists() and not path.is_file():
        raise AttributionError(f"{path}: verdicts are read back, so it must be a plain file")
    saved = VerdictFile(path, output.warn)

    def rewrite() -> None:
        """Without a line that was cut off, or two for one trace, which no labels file may have."""
        with output.atomic_write(path, inputs) as stream:
            stream.writelines(saved.lines())

    rewrite()
    try:
        yield saved
    finally:
        rewrite()


def _done(tally: Counter[str]) -> str:
    if not tally:
        return "no run was flagged (--judge-all judges every run)"
    notes = {
        "saved": "from saved verdicts",
        "begun": "judged in part and waiting for a reply",
        "waiting": "waiting for a reply",
        "failed": "left with the model's verdict",
    }
    rest = (f"{tally[fate]:,} {note}" for fate, note in notes.items() if tally[fate])
    return ", ".join([f"{plural(tally['judged'], 'trace')} judged", *rest])


def _cost(model: LiteLLM) -> str:
    spent = model.budget.spent
    basis = "" if model.has_known_price else " at assumed prices"
    tokens = f"{spent.input_tokens:,} tokens in and {spent.output_tokens:,} out"
    return f"{tokens}, ${spent.dollars:.2f}{basis}"


def _next_round(batch: Batch, options: JudgeOptions) -> str:
    if batch.failed:
        output.warn(f"the batch gave an error in place of a reply for {batch.failed:,}")
    if batch.unused and batch.unanswered and not options.verdicts:
        output.warn(
            f"replies that match no request: {batch.unused:,}; every round needs the same "
            "traces and options, and the replies of all earlier rounds"
        )
    if not batch.unanswered:
        return "no request is left"
    requests = plural(len(batch.unanswered), "request")
    if not options.write_requests:
        return f"{requests} left: add --write-requests FILE for the next round"
    return (
        f"wrote {requests} to {options.write_requests}: "
        "run the batch, then add its output with --read-replies"
    )
