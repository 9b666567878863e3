"""From trace files and labels to the result of `evaluate`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution.analysis import Analyzer
from otel_attribution.error_graph.labels import gather_labels
from otel_attribution.evaluation.matching import Matching
from otel_attribution.evaluation.scorecard import Scorecard, score
from otel_attribution.ingest.files.traces import read_traces
from otel_attribution.schemas.rules import NO_RULES, Rules

RESULT_VERSION = 1


@dataclass(frozen=True, slots=True)
class JudgeSummary:
    """What one way of judging gave, and what it took."""

    verdicts: int
    without_verdict: int  # These are scored on the model's ranking, and as listing no error.
    tokens_per_verdict: int | None  # In and out, over every stage and retry.
    edges_by_fold: list[int]


@dataclass(slots=True)
class EvaluationResult:
    card: Scorecard
    matching: Matching
    judges: dict[str, JudgeSummary] = field(default_factory=dict)

    def to_dict(self) -> dict[str, object]:
        matching = self.matching
        return {
            "version": RESULT_VERSION,
            "traces": matching.evaluated,
            "unlabelled_traces": matching.unlabelled,
            **asdict(self.card),
            "judges": {method: asdict(summary) for method, summary in self.judges.items()},
            "left_out": self.card.left_out(),
            "unmatched": {
                "traces": matching.unknown_traces,
                "spans": sorted(set(matching.unknown_spans)),
                "agents": matching.unknown_agents,
            },
            "unscored_traces": matching.unscored_traces,
        }


def evaluate(
    paths: Sequence[Path],
    labels: Path | None,
    model: Path | None,
    warn: Warn,
    for_judge: bool = False,
    rules: Rules = NO_RULES,
) -> EvaluationResult:
    """Without `labels`, the recorded outcomes are. `for_judge` keeps the traces in memory."""
    matching = Matching(gather_labels([labels]) if labels else None, keeps_cases=for_judge)
    card = score(matching.cases(read_traces(paths, warn), Analyzer(model, rules)))
    if matching.labels is None and not matching.evaluated:
        raise AttributionError("no run has feedback or a recorded outcome; give --labels FILE")
    if matching.labels is not None and len(matching.unknown_traces) == len(matching.labels):
        raise AttributionError(
            f"{labels}: no label's trace_id is among the traces; use the ids that `analyze` prints"
        )
    for warning in matching.warnings():
        warn(warning)
    is_listed = card.listing or any(label.errors for _, label in matching.kept)
    if not card.locating and not card.detecting and not is_listed:
        raise AttributionError(
            f"{labels}: nothing to measure; give an agent run a success or a root_cause_span_id"
        )
    return EvaluationResult(card, matching)
