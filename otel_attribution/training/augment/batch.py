"""Replay many sources at once, and count what became of each replay."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import starmap

from otel_attribution.analysis import Analyzer
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.llm.breaker import CircuitBreaker
from otel_attribution.llm.chat import ChatModel
from otel_attribution.llm.errors import (
    FATAL,
    ContextOverflow,
    ModelError,
)
from otel_attribution.llm.runner import attempt_each
from otel_attribution.schemas.span import Span
from otel_attribution.scoring.parsed_run import parse_run
from otel_attribution.training.augment.alignment import alignment
from otel_attribution.training.augment.replay import Rejected, ReplayTurn, check, play
from otel_attribution.training.augment.sources import SourceRun
from otel_attribution.training.augment.spans import to_spans

DUPLICATE = "the same as an earlier replay"
LOOP = "it loops"
OVERFLOW = "too long for the model"
NO_REPLY = "the model did not answer"

# After this many replays in a row without a reply, the provider is taken to be down.
_MAX_FAILURES = 5
# Replays of one task are only worth having if they differ.
TEMPERATURE = 1.0


class ReplayBatch:
    def __init__(self, model: ChatModel, analyzer: Analyzer, workers: int) -> None:
        self.rejected: Counter[str] = Counter()
        self.alignments: list[float] = []  # One for each replay that was kept.
        self.breaker = CircuitBreaker(_MAX_FAILURES)
        self._model = model
        self._analyzer = analyzer
        self._workers = workers
        self._kept: set[str] = set()

    def run(self, sources: Sequence[SourceRun], replays: int) -> Iterator[list[Span]]:
        """Each replay's spans as it ends; none for one that was rejected."""
        # Every source gets one replay before any gets two, so that a cap spreads evenly.
        waiting = (source for _ in range(replays) for source in sources)

        def work(source: SourceRun) -> list[ReplayTurn]:
            return list(play(source, self._model))

        ended = attempt_each(work, waiting, self._workers, self.breaker, ordered=False)
        return starmap(self._settle, ended)

    def _settle(self, source: SourceRun, result: list[ReplayTurn] | Exception) -> list[Span]:
        try:
            if isinstance(result, Exception):
                raise result
            return self._keep(source, result)
        except Rejected as rejection:
            self.rejected[rejection.reason] += 1
        except ContextOverflow:
            self.rejected[OVERFLOW] += 1
        except ModelError as error:
            if not isinstance(error, FATAL):
                self.rejected[NO_REPLY] += 1
        return []

    def _keep(self, source: SourceRun, turns: list[ReplayTurn]) -> list[Span]:
        check(source, turns)
        spans = to_spans(source, turns)
        trace = build_trace(map(parse_span, spans))
        if trace.trace_id in self._kept:
            raise Rejected(DUPLICATE)
        # Polling is no fault where the source polls as much.
        calls = Counter(result.tool for turn in turns for result in turn.results)
        extra = calls - Counter(each.step.operator for each in source.recordings)
        (analysis,) = self._analyzer.analyze([trace])
        if extra and analysis.report.anomalous:
            raise Rejected(LOOP)
        self._kept.add(trace.trace_id)
        self.alignments.append(alignment(source.parsed, parse_run(trace.runs[0])))
        return spans
