"""A bundle's manifest: all that was fitted, except the VAE's weights and the run index."""

from typing import Literal

from pydantic import BaseModel, Field, field_validator

from otel_attribution.scoring.baseline import Baseline, Weights
from otel_attribution.scoring.feature_extractor import Content, Familiarity
from otel_attribution.scoring.transition_counts import TransitionCounts
from otel_attribution.scoring.vae import VaeSpec


class Calibration(BaseModel):
    false_alarm_rate: float  # What the healthy runs can vouch for.
    requested_rate: float
    polling_tools: list[str] = []  # Healthy runs repeat these, so a repeat is no hard evidence.


class Provenance(BaseModel):
    command: str
    package_version: str
    seed: int
    prior: str | None  # The version of the bundle that the ranker started from.
    healthy_runs: int
    failed_runs: int
    labelled_causes: int
    synthetic_runs: int
    sources: list[str] = []


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    version: str = ""  # A digest of the rest, set on saving.
    provenance: Provenance
    calibration: Calibration | None  # None until the bundle is fitted to an app.
    vae: VaeSpec
    ranker: Weights
    detector_priors: dict[Familiarity, Weights] = {}  # Where fitting to an app starts.
    baselines: dict[Familiarity, Baseline]
    transition_counts: TransitionCounts = Field(alias="habits")
    content: Content = "mixed"
    checksums: dict[str, str] = {}

    @field_validator("baselines")
    @classmethod
    def _covers_new_apps(cls, value: dict[Familiarity, Baseline]) -> dict[Familiarity, Baseline]:
        if "new_app" not in value:
            raise ValueError("new_app is missing")
        return value
