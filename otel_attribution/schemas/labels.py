"""What is known about a trace from outside it: one line of a labels file."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

Id = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]


class LabelledError(BaseModel):
    category: str
    span_id: Id | None = None
    step: int | None = None  # Orders the errors when no traces are given.


class Label(BaseModel):
    version: Literal[1] = 1
    trace_id: Id
    success: bool | None = None
    root_cause_span_id: Id | None = None
    root_cause_agent: str | None = None
    errors: list[LabelledError] = []
    answer: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None  # The right one.
