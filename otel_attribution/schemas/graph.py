"""The error dependency graph: which category of error tends to lead to which."""

import json
from typing import Annotated, Final, Literal, Self

from pydantic import BaseModel, Field, model_validator

from otel_attribution.schemas.taxonomy import Name

GRAPH_VERSION: Final = 1

Share = Annotated[float, Field(ge=0, le=1)]
Criterion = Literal["aic", "bic"]


class Edge(BaseModel):
    """An edge that passed screening."""

    source: Name
    target: Name
    precedence: Share  # Of the traces that order the two, the share with the source first.
    probability_raising: Annotated[float, Field(ge=-1, le=1)]
    score: Share  # The geometric mean of the two above.
    candidate: bool = False  # It survived pruning.
    effect: Share | None = None  # The share of confirmed patches in which the target disappeared.
    validated: bool | None = None  # None until enough patches have tested it.
    support: int | None = None  # How many traces order the two.
    stability: Share | None = None  # The share of bootstrap samples in which it is a candidate.
    chance: Share | None = None  # The share of shuffles in which any edge scored as high.
    patches: int | None = None  # Confirmed patches behind `effect`.
    effect_interval: tuple[Share, Share] | None = None  # 95%.

    @property
    def weight(self) -> float:
        return self.effect if self.validated and self.effect is not None else self.score

    @property
    def basis(self) -> Literal["validated", "observed"]:
        """The word that any explanation using this edge must carry."""
        return "validated" if self.validated else "observed"


class ErrorGraph(BaseModel):
    version: Literal[1] = GRAPH_VERSION
    taxonomy: Name = "trail"
    provenance: list[str] = []  # Where the events came from, in sentences.
    traces: int = 0
    criterion: Criterion = "aic"
    shuffled_candidates: float | None = None  # The mean number of candidates in shuffled events.
    categories: dict[Name, int] = {}  # How many traces hold each.
    trail: dict[Name, Name] = {}  # For another taxonomy, each category's nearest TRAIL leaf.
    edges: list[Edge]

    def to_json(self) -> str:
        """A graph file's text. It is ASCII, so that any stream can take it."""
        return json.dumps(self.model_dump(), indent=2) + "\n"

    @model_validator(mode="after")
    def _edges_are_distinct(self) -> Self:
        pairs = {(edge.source, edge.target) for edge in self.edges if edge.source != edge.target}
        if len(pairs) < len(self.edges):
            raise ValueError("an edge is listed twice, or leads from a category to itself")
        return self
