"""The judge's options, which `analyze` and `evaluate` share, and its closing summary."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.cli.options import Decorator, combined
from otel_attribution.judge.options import JudgeOptions

if TYPE_CHECKING:
    from collections import Counter

    from otel_attribution.judge.offline import OfflineJudge
    from otel_attribution.llm.batch import BatchFiles
    from otel_attribution.llm.client import LiteLLM

_FILE: dict[str, Any] = {"type": click.Path(path_type=Path, dir_okay=False), "metavar": "FILE"}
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
        "type": click.FloatRange(min=0, min_open=True),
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


def judge_options(*without: str) -> Decorator:
    """Adds the options to a command, which gets them as `judging`; None without `--judge`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def gather(**given: Any) -> None:
            own = {f.name: given.pop(f.name) for f in fields(JudgeOptions) if f.name in given}
            command(judging=_checked(own), **given)

        flags = (click.option(flag, **_OPTIONS[flag]) for flag in _OPTIONS if flag not in without)
        return combined(*flags)(gather)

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


@contextmanager
def open_judge(options: JudgeOptions, inputs: Sequence[Path]) -> Iterator[OfflineJudge]:
    """Says at its end what was judged, what it cost, and what is left to do."""
    from otel_attribution.judge.offline import open_offline_judge
    from otel_attribution.llm.batch import BatchFiles

    open_file = partial(output.open_output, inputs=inputs)
    with open_offline_judge(options, open_file, output.warn) as judge:
        yield judge
    model = judge.model
    rest = _next_round(model, options) if isinstance(model, BatchFiles) else _cost(model)
    output.tell("judge", f"{_done(judge.counts)}; {rest}")


def _done(counts: Counter[str]) -> str:
    if not counts:
        return "no run was flagged (--judge-all judges every run)"
    notes = {
        "saved": "from saved verdicts",
        "begun": "judged in part and waiting for a reply",
        "waiting": "waiting for a reply",
        "failed": "left with the model's verdict",
    }
    rest = (f"{counts[key]:,} {note}" for key, note in notes.items() if counts[key])
    return ", ".join([f"{plural(counts['judged'], 'trace')} judged", *rest])


def _cost(model: LiteLLM) -> str:
    spent = model.budget.spent
    basis = "" if model.has_known_price else " at assumed prices"
    tokens = f"{spent.input_tokens:,} tokens in and {spent.output_tokens:,} out"
    return f"{tokens}, ${spent.dollars:.2f}{basis}"


def _next_round(batch: BatchFiles, options: JudgeOptions) -> str:
    if failed := batch.unanswered & batch.failed:
        output.warn(f"the batch gave an error in place of a reply for {len(failed):,}")
    if batch.replies.unused and batch.unanswered and not options.verdicts:
        output.warn(
            f"replies that match no request: {len(batch.replies.unused):,}; every round needs "
            "the same traces and options, and the replies of all earlier rounds"
        )
    if not batch.unanswered:
        return "no request is left"
    requests = plural(len(batch.unanswered), "request")
    if not batch.requests:
        return f"{requests} left: add --write-requests FILE for the next round"
    return (
        f"wrote {requests} to {', '.join(map(str, batch.requests.paths))}: "
        "run the batch, then add its output with --read-replies"
    )
