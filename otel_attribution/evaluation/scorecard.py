"""Every measure that the labels allow, for the model and for each simple rule."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from otel_attribution.evaluation import error_scores, metrics, rules
from otel_attribution.evaluation.metrics import Estimate
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.steps import Step

MODEL = "model"
# Each measure, and the labels that it needs.
LOCATING_MEASURES = {
    "agent_accuracy": "root_cause_agent or root_cause_span_id",
    "step_accuracy": "root_cause_span_id",
    "cause_in_top_fifth": "root_cause_span_id",
    "errors_in_top_fifth": "errors with a span_id",
}
DETECTING_MEASURES = {
    "auroc": 'both "success": true and "success": false',
    "failed_flagged": '"success": false',
    "false_alarms": '"success": true',
}

Table = dict[str, dict[str, Estimate]]  # By method, then by measure.


@dataclass(frozen=True, slots=True)
class Scorecard:
    locating: Table
    detecting: Table
    listing: Table = field(default_factory=dict)  # Of errors: see `error_scores`.

    def left_out(self) -> dict[str, str]:
        """The measures that no label allowed, each with the labels that it needs."""
        made = self.locating.get(MODEL, {}) | self.detecting.get(MODEL, {})
        needs = LOCATING_MEASURES | DETECTING_MEASURES
        return {measure: labels for measure, labels in needs.items() if measure not in made}


def score(cases: Iterable[tuple[Analysis, Label]]) -> Scorecard:
    """Keeps a few numbers of each case, so `cases` may be a long stream."""
    hits: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    scores: dict[str, list[float]] = defaultdict(list)
    flags: list[bool] = []
    patterns: list[tuple[str | None, rules.ToolCounts, bool]] = []
    listed: list[tuple[Label, set[error_scores.Error]]] = []
    for analysis, label in cases:
        if error_scores.lists_errors(label):
            listed.append((label, error_scores.signalled_errors(analysis.report)))
        runs = analysis.trace.runs
        steps = [step for run in runs for step in run.steps]
        ranks = {step.span_id: step.rank for step in analysis.report.steps}
        rankings = {MODEL: sorted(steps, key=lambda step: ranks[step.span_id])}
        for method, ranked in (rankings | rules.rankings(runs)).items():
            for measure, hit in locating_hits(ranked, label).items():
                hits[method][measure].append(hit)
        if label.success is not None:
            flags.append(analysis.report.anomalous)
            scores[MODEL].append(analysis.report.score)
            for name, rule in rules.SCORING.items():
                scores[name].append(rule(steps))
            patterns.append((runs[0].task, rules.tool_counts(steps), label.success))
    successes = [success for *_, success in patterns]
    if sum(successes) > 1:
        scores["nearest success"] = rules.nearest_success(patterns)
    flagged = {name: [value > 0 for value in scores[name]] for name in rules.FLAGGING}
    flagged[MODEL] = flags
    locating = {
        method: _made({measure: metrics.mean(own[measure]) for measure in LOCATING_MEASURES})
        for method, own in hits.items()
    }
    detecting = {
        method: detecting_measures(successes, values, flagged.get(method))
        for method, values in scores.items()
        if values
    }
    detecting = {method: row for method, row in detecting.items() if row}
    return Scorecard(locating, detecting, _listing(listed))


def _listing(listed: list[tuple[Label, set[error_scores.Error]]]) -> Table:
    """The signals speak TRAIL's categories, so other labels can be met only by a judge."""
    trail = load_taxonomy("trail")
    names = {error.category for label, _ in listed for error in label.errors}
    if not names or not all(map(trail.find, names)):
        return {}
    pairs = [(error_scores.labelled_errors(label, trail), found) for label, found in listed]
    return {MODEL: error_scores.error_scores(pairs)}


def locating_hits(ranked: list[Step], label: Label) -> dict[str, float]:
    """How one trace's steps, likeliest cause first, do on each measure that its label allows."""
    ids, cause = [step.span_id for step in ranked], label.root_cause_span_id
    agent = label.root_cause_agent or next((s.agent for s in ranked if s.span_id == cause), None)
    hits: dict[str, float] = {}
    if agent is not None:
        hits["agent_accuracy"] = ranked[0].agent.casefold() == agent.casefold()
    if cause:
        hits["step_accuracy"] = ids[0] == cause
        hits["cause_in_top_fifth"] = metrics.top_fifth_recall(ids, [cause])
    if errors := {error.span_id for error in label.errors if error.span_id}:
        hits["errors_in_top_fifth"] = metrics.top_fifth_recall(ids, errors)
    return hits


def detecting_measures(
    successes: list[bool], scores: list[float], flags: list[bool] | None = None
) -> dict[str, Estimate]:
    """Each list has one entry a trace."""

    def split(values: Iterable[float]) -> tuple[list[float], list[float]]:
        pairs = list(zip(values, successes, strict=True))
        return [v for v, success in pairs if not success], [v for v, success in pairs if success]

    failed, passed = ([], []) if flags is None else split(flags)
    return _made(
        {
            "auroc": metrics.auroc(*split(scores)),
            "failed_flagged": metrics.mean(failed),
            "false_alarms": metrics.mean(passed),
        }
    )


def _made(estimates: dict[str, Estimate | None]) -> dict[str, Estimate]:
    return {measure: estimate for measure, estimate in estimates.items() if estimate}
