"""Decide which runs failed, and put each one's layers together as an episode."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from otel_attribution.episodes import layers
from otel_attribution.episodes.annotation import failure_annotation
from otel_attribution.episodes.embeddings import embedding_fields
from otel_attribution.episodes.privacy import name, optional_name, redacted
from otel_attribution.schemas.episode import EPISODE_VERSION, Constraints, Episode, Evaluation, Task
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.steps import Outcome, Run, Trace
from otel_attribution.scoring.vae import Vae

_EPOCH = datetime.fromtimestamp(0, UTC)
# Steps without a clock, such as a chat log's, are numbered from the epoch.
_EARLIEST_NS = 365 * 86_400 * 10**9


def build_episodes(
    analysis: Analysis, vae: Vae | None = None, *, include_text: bool = False
) -> list[Episode]:
    """One episode for each failed or anomalous run. `vae` gives the trajectory's embedding.

    Without `include_text`, nothing that a user, a model or a tool wrote is in them.
    """
    report = analysis.report
    step_reports = {step.span_id: step for step in report.steps}
    episodes = []
    for run, run_report in zip(analysis.trace.runs, report.runs, strict=True):
        if not run_report.anomalous and run.success is not False:
            continue
        steps = [step_reports[step.span_id] for step in run.steps]
        filter_text = redacted(run, run_report) if include_text else lambda _: None
        constraints = Constraints(latency_budget=None, tool_constraints=None, context_limits=None)
        episode = Episode(
            version=EPISODE_VERSION,
            episode_id=f"{report.trace_id}-{run_report.span_id}",
            timestamp=start_time(run),
            trace_id=report.trace_id,
            conversation_id=optional_name(run.conversation_id),
            task=Task(
                input=filter_text(run.conversation_task), task_type=None, constraints=constraints
            ),
            system_state=layers.system_state(run),
            decision_trace=layers.decision_trace(run, filter_text),
            execution_trace=layers.execution_trace(run, filter_text),
            memory_state=layers.memory_state(run, filter_text),
            evaluation=_evaluation(run),
            failure_annotation=failure_annotation(
                run, run_report, steps, report.model_version, filter_text
            ),
        )
        episode.embedding_fields = embedding_fields(episode, run, vae)
        episodes.append(episode)
    return episodes


def start_time(run: Run) -> datetime | None:
    start_ns = run.steps[0].start_ns
    return _EPOCH + timedelta(microseconds=start_ns // 1000) if start_ns > _EARLIEST_NS else None


def _evaluation(run: Run) -> Evaluation:
    outcome = run.outcome or Outcome(None)
    return Evaluation(
        success=run.success,
        score=outcome.score,
        rubric_scores={name(key): score for key, score in outcome.rubric.items()} or None,
        # The label of a passed evaluation names no failure.
        failure_mode_label=None if outcome.success else optional_name(outcome.label),
    )


def apply_label(trace: Trace, label: Label) -> None:
    """Set the outcome of the run that holds the labelled cause, or else of each run."""
    cause = label.root_cause_span_id
    success = label.success
    if success is None and (cause or label.root_cause_agent):
        success = False
    if success is None:
        return
    errors = [error for error in label.errors if error.span_id == cause] or label.errors
    blamed = [run for run in trace.runs if any(step.span_id == cause for step in run.steps)]
    for run in blamed or trace.runs:
        outcome = run.outcome or Outcome(None)
        # A recorded label describes the recorded verdict, and no other.
        recorded = outcome.label if outcome.success in (None, success) else None
        mode = errors[0].category if errors else recorded
        run.outcome = replace(outcome, success=success, label=mode, root_cause_span_id=None)
