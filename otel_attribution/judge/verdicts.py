"""A judge's verdict on one trace, as it is stored."""

from typing import Final, Literal

from pydantic import BaseModel

from otel_attribution.schemas.report import JudgedError

VERDICT_VERSION: Final = 1


class JudgeRunVerdict(BaseModel):
    span_id: str
    failed: bool
    root_cause_span_id: str | None  # In a run that did not fail, the likeliest cause if it had.
    reasoning: str


class JudgeVerdict(BaseModel):
    """One line of a verdicts file, and of a labels file."""

    version: Literal[1] = VERDICT_VERSION
    trace_id: str
    root_cause_span_id: str | None
    errors: list[JudgedError]
    runs: list[JudgeRunVerdict]
    model: str
    strategy: str
    taxonomy: str
    input_tokens: int
    output_tokens: int
    key: str  # A hash of the model, the settings and the prompts.
