"""How many right replays `augment` keeps, and how many wrong ones it lets through.

    python -m benchmarks.replay_check CORPORA     the folder that benchmarks.datasets wrote

Some successful runs of each AgentDojo task are sources. The task's other runs, by other pipelines,
are played as their replays, and AgentDojo's own checker says which were right. A recorded run
cannot act on a correction, and is not told which tools the source had.
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from zlib import crc32

from benchmarks.accuracy.cases import Case, load
from otel_attribution.analysis import Analyzer
from otel_attribution.judge.offline import JUDGE_TEXT_LIMIT
from otel_attribution.llm.chat import Completion, Messages
from otel_attribution.schemas.steps import Run, StepKind
from otel_attribution.training.augment.batch import ReplayBatch
from otel_attribution.training.augment.recorded_calls import fields_of
from otel_attribution.training.augment.sources import find_sources, redacted

SOURCES = 3  # A task. Much depends on which run is the source.


class Recorded:
    """A model that takes a recorded run's turns, and repeats one when it is corrected."""

    def __init__(self, run: Run) -> None:
        self._steps = [step for step in redacted(run)[0].steps if step.kind is StepKind.LLM]

    def __call__(self, messages: Messages) -> Completion:
        taken = sum(message["content"].endswith("Take the next turn.") for message in messages)
        step = self._steps[min(taken, len(self._steps)) - 1]
        calls = [{"tool": c.name, "arguments": fields_of(c.arguments)} for c in step.tool_calls]
        move = {"agent": step.agent, "say": step.output, "calls": calls, "final": not calls}
        return Completion(json.dumps(move))


def fates(cases: Sequence[Case]) -> Iterator[tuple[Case, bool]]:
    """Each run that was played, and whether it was kept."""
    analyzer, tasks = Analyzer(), defaultdict(list)
    for case in cases:
        tasks[case.task].append(case)
    for runs in tasks.values():
        players = {case.key: Recorded(case.trace.runs[0]) for case in runs}
        right = [case for case in runs if case.label.success]
        for chosen in sorted(right, key=lambda case: crc32(case.key.encode()))[:SOURCES]:
            labels = {chosen.trace.trace_id: chosen.label}
            for source in find_sources([chosen.trace], labels, analyzer, Counter()):
                for case in runs:
                    if case is not chosen:
                        batch = ReplayBatch(players[case.key], analyzer, workers=1)
                        (spans,) = batch.run([source], 1)
                        yield case, bool(spans)


def main(arguments: list[str]) -> None:
    if len(arguments) != 1:
        sys.exit(__doc__)
    cases = load(Path(arguments[0]), ["agentdojo_*"], JUDGE_TEXT_LIMIT)
    if not cases:
        sys.exit(f"error: {arguments[0]} has no AgentDojo runs; see benchmarks.datasets")
    kept: dict[tuple[str, bool], list[bool]] = defaultdict(list)
    for case, is_kept in fates(cases):
        for row in ("all", case.corpus.removeprefix("agentdojo_")):
            kept[row, bool(case.label.success)].append(is_kept)
    print("| AgentDojo | successful runs kept | failed runs kept |\n|---|---|---|")
    for row in [*sorted({row for row, _ in kept} - {"all"}), "all"]:
        print(f"| {row} | {_share(kept[row, True])} | {_share(kept[row, False])} |")


def _share(kept: list[bool]) -> str:
    return f"{sum(kept):,} of {len(kept):,} ({sum(kept) / max(len(kept), 1):.1%})"


if __name__ == "__main__":
    main(sys.argv[1:])
