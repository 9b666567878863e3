"""One run as the page's data: an entry for the list, and steps that are read when it is opened."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from otel_attribution._internal.redaction import Secrets, redact_together
from otel_attribution.episodes.privacy import name
from otel_attribution.error_graph.symptoms import symptoms
from otel_attribution.ingest.text import clip
from otel_attribution.reports.outline import outline
from otel_attribution.schemas.report import JudgedError, Report, RunReport, StepReport
from otel_attribution.schemas.steps import TEXT_LIMIT, Run, Step, StepKind
from otel_attribution.scoring.redacted_run import run_secrets

Data = dict[str, Any]

# Redaction takes about a second for each million characters.
RUN_TEXT_LIMIT = 2_000_000
_PREVIEW_LIMIT = 400
_MAX_TOOL_CALLS = 20


class _Texts:
    """A run's texts by number: each is stored once, and all are redacted together."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self.size = 0

    def add(self, text: str | None) -> int | None:
        if not text:
            return None
        if text not in self._numbers:
            self._numbers[text] = len(self._numbers)
            self.size += len(text)
        return self._numbers[text]

    def redacted(self, known: Secrets) -> list[str]:
        # Cut afterwards, because half a secret matches no pattern.
        texts = redact_together(list(self._numbers), known=known)
        return [clip(text, TEXT_LIMIT) for text in texts]


@dataclass
class RunData:
    """`step_reports` match `run.steps`, in that order. Steps are referred to by index."""

    run: Run
    run_report: RunReport
    report: Report
    step_reports: list[StepReport]

    def __post_init__(self) -> None:
        self._indices = {step.span_id: index for index, step in enumerate(self.run.steps)}
        self._texts = _Texts()

    def build(self) -> tuple[Data, Data]:
        cause, steps = self.run_report.root_cause, self.run.steps
        task = self._texts.add(self.run.conversation_task)
        why = self._texts.add(cause.summary if cause else None)
        by_rank = sorted(range(len(steps)), key=lambda index: self.step_reports[index].rank)
        rows = [self._step(*pair) for pair in zip(steps, self.step_reports, strict=True)]
        for rank, index in enumerate(by_rank, 1):
            rows[index]["rank"] = rank
        self._add_content(rows, by_rank)
        tree = outline([step.parent for step in steps], (), whole=True)
        detail = {
            "task": task,
            "why": why,
            "chain": list(map(name, self.run_report.chain)),
            "judged": [self._judged(e) for e in self.report.errors if e.span_id in self._indices],
            "steps": rows,
            "order": [row.step for row in tree],
        }
        texts = self._texts.redacted(run_secrets(self.run))
        previews = {
            key: clip(texts[number], _PREVIEW_LIMIT)
            for key, number in (("task", task), ("why", why))
            if number is not None
        }
        return self._entry() | previews, detail | {"texts": texts}

    def _entry(self) -> Data:
        run, run_report, top = self.run, self.run_report, self.run.steps[0]
        root_cause = run_report.root_cause
        index = self._indices.get(root_cause.span_id) if root_cause else None
        flag = "anomalous" if run_report.anomalous else "clear"
        cause = None
        if root_cause and index is not None:
            cause = {
                "step": index,
                "name": _title(run.steps[index]),
                "agent": name(root_cause.agent),
                "category": name(root_cause.category),
                "confidence": root_cause.confidence,
                "signal": name(root_cause.signal),
                "advice": name(root_cause.advice),
                "issue": root_cause.issue,
            }
        return _without_empty(
            id=f"{self.report.trace_id}-{run_report.span_id}",
            trace=self.report.trace_id,
            name=name(top.operator),
            service=name(" ".join(filter(None, (run.service, run.service_version)))),
            state="failed" if run.success is False else flag,
            score=run_report.score,
            cause=cause,
            errors=self._errors(),
            steps=len(run.steps),
            started=top.start_ns // 10**6,
            seconds=_seconds(top.start_ns, top.end_ns),
            tokens=sum((s.input_tokens or 0) + (s.output_tokens or 0) for s in run.steps),
            judged=run_report.source == "judge",
            calibrated=self.report.calibrated,
            partial=self.report.status == "partial",
        )

    def _errors(self) -> list[tuple[str, int]]:
        """Each category that the error graph counts in this run, with its first step."""
        first: dict[str, int] = {}
        for index, step_report in enumerate(self.step_reports):
            for piece in symptoms(step_report):
                first.setdefault(piece.category, index)
        return list(first.items())

    def _step(self, step: Step, step_report: StepReport) -> Data:
        return _without_empty(
            id=step.span_id,
            parent=step.parent,
            kind=step.kind.value,
            name=_title(step),
            agent=name(step.agent),
            start=_seconds(self.run.steps[0].start_ns, step.start_ns),
            seconds=_seconds(step.start_ns, step.end_ns),
            tokensIn=step.input_tokens,
            tokensOut=step.output_tokens,
            error=step.error,
            recovered=step.resolved,
            score=step_report.score,
            anomalous=step_report.anomalous,
            role=step_report.role,
            category=name(step_report.category or ""),
            causedBy=self._indices.get(step_report.caused_by or ""),
            reason=self._texts.add(step_report.reason),
            evidence=[
                [item.signal, item.value, item.category, self._texts.add(item.reason)]
                for item in step_report.evidence
            ],
        )

    def _add_content(self, rows: list[Data], by_rank: list[int]) -> None:
        """The likeliest causes first, so that in a huge run only the others lose their text."""
        for index in sorted(by_rank, key=lambda index: not self.step_reports[index].role):
            parts = [(label, text) for label, text in _content(self.run.steps[index]) if text]
            if parts and self._texts.size >= RUN_TEXT_LIMIT:
                rows[index]["textLeftOut"] = True
            elif parts:
                rows[index]["content"] = [(label, self._texts.add(text)) for label, text in parts]

    def _judged(self, error: JudgedError) -> Data:
        return _without_empty(
            step=self._indices[error.span_id],
            category=name(error.category),
            evidence=self._texts.add(error.evidence),
            confidence=error.confidence,
            causedBy=self._indices.get(error.caused_by or ""),
            edge=error.edge,
        )


def _content(step: Step) -> Iterator[tuple[str, str | None]]:
    yield "Error", step.error_message
    yield "Input", step.input
    yield "Output", step.output
    for call in step.tool_calls[:_MAX_TOOL_CALLS]:
        yield f"Asks for {name(call.name)}", call.arguments or "{}"
    yield "Further calls", ", ".join(call.name for call in step.tool_calls[_MAX_TOOL_CALLS:])
    yield "Documents", "\n".join(step.documents)
    yield "Tool results read", step.tool_results
    yield "Instructions", step.instructions


def _title(step: Step) -> str:
    return name(step.model if step.kind is StepKind.LLM and step.model else step.operator)


def _seconds(start_ns: int, end_ns: int | None) -> float | None:
    return None if end_ns is None else round((end_ns - start_ns) / 1e9, 6)


def _without_empty(**fields: object) -> Data:
    """Without the empty fields, which are most of a step's. Zero is not empty."""
    return {k: v for k, v in fields.items() if v is not False and v not in (None, "", [])}
