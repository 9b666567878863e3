"""The product with one part taken away or changed, and its cross-validated analyses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from benchmarks.accuracy import cases
from benchmarks.accuracy.cases import Case, configuration
from otel_attribution.analysis import Analyzer
from otel_attribution.attribution.position_features import POSITION_PRIOR
from otel_attribution.ingest.files.traces import read_traces, to_trace
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.steps import TEXT_LIMIT, Run, ToolCall
from otel_attribution.scoring.feature_table import feature_table
from otel_attribution.scoring.residuals import INDEX_RESIDUALS, NEW_TURN, RESIDUALS
from otel_attribution.scoring.run_index import FEATURE_PREFIX
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.training.examples import LabeledRun
from otel_attribution.training.train import Configuration


@dataclass(frozen=True)
class Variant:
    chosen: Configuration = field(default_factory=configuration)
    uses: Callable[[str], bool] = lambda _: True
    text_limit: int = TEXT_LIMIT
    masked_share: float = 0.0  # Of the steps that are scored, not of those trained on.
    replays: bool = False
    is_random: bool = False


def _without(*names: str) -> Callable[[str], bool]:
    return lambda name: name.removeprefix("rare_") not in names


def _measured(name: str) -> bool:
    is_step_feature = name.removeprefix("rare_") in feature_table().columns
    return is_step_feature or name.startswith(FEATURE_PREFIX) or name in POSITION_PRIOR


_INDEX_NAMES = [each.name for each in INDEX_RESIDUALS]
_VAE_NAMES = [each.name for each in RESIDUALS if each not in (NEW_TURN, *INDEX_RESIDUALS)]
VARIANTS = {
    "the product": Variant(),
    "without the VAE": Variant(uses=_without(*_VAE_NAMES)),
    "without the run memory": Variant(
        uses=lambda t: _without(*_INDEX_NAMES)(t) and not t.startswith(FEATURE_PREFIX)
    ),
    "without the signals": Variant(uses=_without(*SIGNALS, "outage")),
    "without roles and run shape": Variant(uses=_measured),
    "without prefix augmentation": Variant(configuration(prefix_share=0)),
    "with replay augmentation": Variant(replays=True),
    "the paper's configuration": Variant(configuration("paper")),
    "20% of steps' content masked": Variant(masked_share=0.2),
    "text uncapped": Variant(text_limit=10**9),
    "random filter (control)": Variant(is_random=True),
}


def cross_validate(
    folder: Path, corpus: Sequence[Case], by_task: bool, variant: Variant
) -> Iterator[tuple[Case, Analysis]]:
    rng = Random(0)
    for fitted, held_out in cases.folds(corpus, by_task):
        runs = cases.known(fitted) + (_replays(folder, fitted) if variant.replays else [])
        analyzer = Analyzer(cases.fit(runs, variant.chosen, variant.uses))
        for case in held_out:
            masked = [mask(run, variant.masked_share, rng) for run in case.trace.runs]
            (analysis,) = analyzer.analyze([replace(case.trace, runs=masked)])
            if variant.is_random:
                _shuffle(analysis, rng)
            yield case, analysis


def mask(run: Run, share: float, rng: Random) -> Run:
    steps = list(run.steps)
    for index, step in enumerate(steps):
        if rng.random() < share:
            calls = tuple(ToolCall(call.name, "") for call in step.tool_calls)
            steps[index] = replace(
                step, input=None, output=None, tool_results=None, tool_calls=calls, call_digest=None
            )
    return replace(run, steps=steps)


def _shuffle(analysis: Analysis, rng: Random) -> None:
    report = analysis.report
    report.score = rng.random()
    report.anomalous = report.score > 0.99
    for rank, step in enumerate(rng.sample(report.steps, len(report.steps)), 1):
        step.rank = rank


def _replays(folder: Path, fitted: Sequence[Case]) -> list[LabeledRun]:
    """What `augment` wrote, if its source is in this fold's training runs."""
    sources = {case.trace.trace_id for case in fitted}
    return [
        LabeledRun(run, True)
        for group in read_traces(sorted(folder.glob("*.replays.jsonl")), print)
        if any(link.trace_id in sources for span in group.spans for link in span.links)
        for run in to_trace(group).runs
    ]
