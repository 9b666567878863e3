"""The shapes of the judge's replies, and the checks that they name only what exists."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.schemas.taxonomy import Taxonomy

_HANDLE = re.compile(r"<?(?:s|step ?)?([0-9]{1,7})>?", re.IGNORECASE)
_MAX_ERRORS = 100
_NO_STEP = "there is no step S{}; name only steps that are shown"


def _step_number(handle: object) -> int:
    if match := _HANDLE.fullmatch(str(handle).strip()):
        return int(match[1])
    raise ValueError('name a step by its tag, such as "S4"')


def _step_or_none(handle: object) -> int | None:
    return None if str(handle).lower() in ("none", "null", "") else _step_number(handle)


def _clipped(limit: int) -> AfterValidator:
    return AfterValidator(lambda text: repair_surrogates(text.strip()[:limit]))


OptionalStep = Annotated[int | None, BeforeValidator(_step_or_none)]


class FoundError(BaseModel):  # pydantic puts this name into corrections, and so into batch ids.
    step: Annotated[int, BeforeValidator(_step_number)]
    category: str
    evidence: Annotated[str, _clipped(1000)]
    confidence: float = Field(ge=0, le=1)
    caused_by: OptionalStep = None


class ErrorsReply(BaseModel):
    reasoning: Annotated[str, _clipped(4000)] = ""
    errors: list[FoundError] = Field(max_length=_MAX_ERRORS)

    def check(self, steps: int, taxonomy: Taxonomy) -> None:
        """Also spells each category as the taxonomy does."""
        for error in self.errors:
            for step in (error.step, error.caused_by or 0):
                if step >= steps:
                    raise ValueError(_NO_STEP.format(step))
            if not (category := taxonomy.find(error.category)):
                nearest = taxonomy.nearest(error.category)
                raise ValueError(f"a category is not in the list; its nearest is {nearest!r}")
            error.category = category


class VerdictReply(ErrorsReply):
    root_cause: OptionalStep
    failed: bool = True

    def check(self, steps: int, taxonomy: Taxonomy) -> None:
        super().check(steps, taxonomy)
        if self.root_cause is None:
            self.failed = False
        elif self.root_cause >= steps:
            raise ValueError(_NO_STEP.format(self.root_cause))
        elif self.failed and all(error.step != self.root_cause for error in self.errors):
            raise ValueError("in a run that failed, root_cause must be the step of an error")


class HalfReply(BaseModel):
    group: Annotated[Literal["first", "second"], BeforeValidator(lambda text: str(text).lower())]
