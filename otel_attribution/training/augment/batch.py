"""Replay many sources at once, and keep account of what became of each replay."""

from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import islice
from threading import Event

from otel_attribution.analysis import Analyzer
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.llm.chat import ChatModel
from otel_attribution.llm.errors import BudgetSpent, ContextOverflow, ModelError, ModelUnusable
from otel_attribution.schemas.span import Span
from otel_attribution.scoring.parsed_run import parse_run
from otel_attribution.training.augment.alignment import alignment
from otel_attribution.training.augment.replay import UNFINISHED, Rejected, ReplayTurn, check, play
from otel_attribution.training.augment.sources import SourceRun
from otel_attribution.training.augment.spans import to_spans

DUPLICATE = "the same as an earlier replay"
LOOP = "it loops"
OVERFLOW = "too long for the model"
NO_REPLY = "the model did not answer"

# After this many replays in a row without a reply, the provider is taken to be down.
_MAX_SILENCES = 5


@dataclass(slots=True)
class ReplayCounts:
    rejected: Counter[str] = field(default_factory=Counter)
    alignments: list[float] = field(default_factory=list)  # One for each replay that was kept.
    stopped_by: ModelError | None = None

    @property
    def played(self) -> int:
        return len(self.alignments) + self.rejected.total()


class ReplayBatch:
    def __init__(self, model: ChatModel, analyzer: Analyzer, workers: int) -> None:
        self.tally = ReplayCounts()
        self._model = model
        self._analyzer = analyzer
        self._workers = workers
        self._kept: set[str] = set()
        self._silences = 0
        self._abandoned = Event()

    def run(self, sources: Sequence[SourceRun], replays: int) -> Generator[list[Span], None, None]:
        """Each replay's spans as it ends; none for one that was rejected."""
        # Every source gets one replay before any gets two, so that a cap spreads evenly.
        waiting = (source for _ in range(replays) for source in sources)
        running: dict[Future[list[ReplayTurn]], SourceRun] = {}
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                while True:
                    room = 0 if self.tally.stopped_by else self._workers - len(running)
                    running |= {pool.submit(self._play, s): s for s in islice(waiting, room)}
                    if not running:
                        return
                    done, _ = wait(running, return_when=FIRST_COMPLETED)
                    yield from (self._settle(running.pop(future), future) for future in done)
            finally:
                self._abandoned.set()

    def _play(self, source: SourceRun) -> list[ReplayTurn]:
        turns = []
        for turn in play(source, self._model):
            if self._abandoned.is_set():  # Spend nothing more after Ctrl-C.
                raise Rejected(UNFINISHED)
            turns.append(turn)
        return turns

    def _settle(self, source: SourceRun, future: Future[list[ReplayTurn]]) -> list[Span]:
        silences, self._silences = self._silences + 1, 0
        try:
            return self._keep(source, future.result())
        except Rejected as rejection:
            self.tally.rejected[rejection.reason] += 1
        except ContextOverflow:
            self.tally.rejected[OVERFLOW] += 1
        except (BudgetSpent, ModelUnusable) as error:
            self.tally.stopped_by = self.tally.stopped_by or error
        except ModelError as error:
            self.tally.rejected[NO_REPLY] += 1
            self._silences = silences
            if silences == _MAX_SILENCES:
                self.tally.stopped_by = self.tally.stopped_by or error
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
        self.tally.alignments.append(alignment(source.reading, parse_run(trace.runs[0])))
        return spans
