"""The two ways in which a string from a span enters an episode: as a name, or as text."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from otel_attribution._internal.redaction import redact, redactions
from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.ingest.text import clip
from otel_attribution.ingest.values import as_text
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.report import RunReport
from otel_attribution.schemas.steps import Run
from otel_attribution.scoring.redacted_run import feature_text, run_secrets

# For anything that a user, a model or a tool may have written: gives it redacted, or None.
TextFilter = Callable[[object], str | None]

_NAME_LIMIT = 500


@lru_cache(4096)
def name(value: str) -> str:
    """An agent's, tool's, model's or version's name, or a reason made of them: always kept."""
    return clip(redact(value), _NAME_LIMIT)


def optional_name(value: object) -> str | None:
    text = as_text(value)
    return name(text) if text else None


def redacted(run: Run, run_report: RunReport) -> TextFilter:
    """A secret that one step names is removed from the other steps too."""
    found = redactions(map(as_text, _texts(run, run_report)), run_secrets(run))
    known = {text: repair_surrogates(result) for text, result in found.items()}

    def filter_text(value: object) -> str | None:
        text = as_text(value)
        return text and known[text]

    return filter_text


def _texts(run: Run, run_report: RunReport) -> Iterator[object]:
    yield run.conversation_task
    yield run_report.root_cause and run_report.root_cause.summary
    for step in run.steps:
        yield from (step.instructions, step.input, step.output, step.error_message, *step.documents)
    for _, event in run.events:
        for key, value in event.attributes.items():
            yield feature_text(key, value) if key.startswith(names.CONTEXT_PREFIX) else value
