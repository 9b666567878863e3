"""How much distillation shortens the judge's prompt, and how often the labelled cause is in it.

    python -m benchmarks.distillation DATA     DATA is as for benchmarks.datasets

The bundled ranker was fitted on these runs, so each is ranked by one trained from scratch on the
other folds. No model is called, and so this says nothing of a judge's accuracy.
"""

import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.accuracy import cases
from benchmarks.datasets import read_corpora, write_corpora
from otel_attribution.analysis import Analyzer
from otel_attribution.evaluation import metrics
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.judge import prompts
from otel_attribution.judge.config import Judge, edges_in
from otel_attribution.judge.offline import JUDGE_TEXT_LIMIT
from otel_attribution.judge.task import JudgeTask
from otel_attribution.llm.chat import Messages
from otel_attribution.llm.client import LiteLLM
from otel_attribution.schemas.report import Analysis

CORPORA = {
    "who_and_when_handcrafted": "Who&When, hand-crafted",
    "who_and_when_generated": "Who&When, generated",
    "tau_retail": "tau retail",
}
HEADINGS = (
    "runs | whole log | distilled | cut | steps shown | cause shown | cause in as many first steps"
)
MODEL = "gpt-4"  # Names a tokenizer, cl100k_base, which litellm ships.


class Measured(NamedTuple):
    whole_tokens: int
    distilled_tokens: int
    share_shown: float
    is_cause_shown: bool
    is_cause_early: bool


def tokens(messages: Messages) -> int:
    import litellm

    return int(litellm.token_counter(model=MODEL, messages=list(messages)))


def measure(analysis: Analysis, cause_id: str, analyzer: Analyzer, model: LiteLLM) -> Measured:
    def first_prompt(distill: bool) -> Messages:
        edges = edges_in(analyzer.graph, load_taxonomy())
        judge = Judge(MODEL, edges=edges, distill=distill, every_run=True)
        (session,) = JudgeTask(judge, analysis, model).sessions
        return session.messages(prompts.EVERY_ERROR)

    whole, distilled = first_prompt(distill=False), first_prompt(distill=True)
    # Read from the prompt itself, since the budget can drop a step that was chosen.
    shown = set(map(int, re.findall(r"</S(\d+)>", distilled[1]["content"])))
    ids = [step.span_id for step in analysis.trace.runs[0].steps]
    cause, share = ids.index(cause_id), len(shown) / len(ids)
    return Measured(tokens(whole), tokens(distilled), share, cause in shown, cause <= len(shown))


def cross_validate(folder: Path) -> Iterator[tuple[str, Measured]]:
    model = LiteLLM(MODEL)  # Never called. It imports litellm without fetching a price list.
    longer = {case.key: case.trace for case in cases.load(folder, list(CORPORA), JUDGE_TEXT_LIMIT)}
    for fitted, held_out in cases.folds(cases.load(folder, list(CORPORA)), by_task=True):
        analyzer = Analyzer(cases.fit(cases.known(fitted), cases.configuration()))
        for case in held_out:
            if cause_id := case.label.root_cause_span_id:
                report = analyzer.analyze([case.trace])[0].report
                analysis = Analysis(longer[case.key], report)
                yield case.corpus, measure(analysis, cause_id, analyzer, model)


def row(runs: list[Measured]) -> list[str]:
    whole, distilled, share, _, early = map(mean, zip(*runs, strict=True))
    shown = metrics.mean([run.is_cause_shown for run in runs])
    assert shown
    return [
        str(len(runs)),
        f"{whole:,.0f}",
        f"{distilled:,.0f}",
        f"{1 - distilled / whole:.1%}",
        f"{share:.0%}",
        f"{shown.value:.0%} [{100 * shown.low:.0f}, {100 * shown.high:.0f}]",
        f"{early:.0%}",
    ]


def main(arguments: list[str]) -> None:
    if len(arguments) != 1:
        sys.exit(__doc__)
    measured = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        write_corpora(read_corpora(Path(arguments[0]), ("who_and_when", "agentrx")), Path(scratch))
        for corpus, run in cross_validate(Path(scratch)):
            measured[corpus].append(run)
    print(f"| corpus | {HEADINGS} |\n{'|---' * 8}|")
    for corpus, name in CORPORA.items():
        if runs := measured[corpus]:
            print(f"| {' | '.join([name, *row(runs)])} |")


if __name__ == "__main__":
    main(sys.argv[1:])
