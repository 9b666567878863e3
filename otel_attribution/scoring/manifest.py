"""A bundle's manifest: all that was fitted, except the VAE, the run index and the text model."""

from typing import Literal

from pydantic import BaseModel, Field, field_validator

from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.baseline import Baseline, Weights
from otel_attribution.scoring.feature_extractor import Content, Familiarity
from otel_attribution.scoring.feature_table import FeatureTable
from otel_attribution.scoring.features import Signal
from otel_attribution.scoring.known_names import KnownNames
from otel_attribution.scoring.transition_counts import TransitionCounts
from otel_attribution.scoring.vae import VaeSpec

# By measure of cost or time: a day since 1970, and what 99% of that day's runs stayed under.
DailyHighs = dict[str, list[tuple[int, float]]]


class Calibration(BaseModel):
    false_alarm_rate: float  # The lowest that the number of healthy runs supports.
    requested_rate: float
    polling_tools: list[str] = []  # Healthy runs repeat these, so a repeat is no hard evidence.
    # Nor is evidence that runs reported as fine kept having: a signal, an agent and an operator.
    accepted: list[tuple[str, str, str]] = []
    # The share of all the runs that failed, that had hard evidence, or that had each signal.
    trouble: dict[str, float] = {}
    daily_highs: DailyHighs = {}  # For the next refit, whose recording may not reach back as far.

    def excuses(self, signal: Signal, step: Step) -> bool:
        is_polling = signal.kind == "repetition" and step.operator in self.polling_tools
        return is_polling or (signal.name, step.agent, step.operator) in self.accepted


class Provenance(BaseModel):
    command: str
    package_version: str
    seed: int
    prior: str | None  # The version of the bundle that the ranker started from.
    healthy_runs: int
    failed_runs: int
    labelled_causes: int
    synthetic_runs: int
    set_aside: list[tuple[str, str]] = []  # The trace of each such run, and the signal at fault.
    sources: list[str] = []


class Manifest(BaseModel):
    format_version: Literal[1, 2] = 2
    version: str = ""  # A digest of the rest, set on saving.
    provenance: Provenance
    calibration: Calibration | None  # None until the bundle is fitted to an app.
    vae: VaeSpec
    ranker: Weights
    confidence: Weights = {}  # Of the ranker's first choice. The first bundles do not store it.
    detector_priors: dict[Familiarity, Weights] = {}  # Where fitting to an app starts.
    baselines: dict[Familiarity, Baseline]
    transition_counts: TransitionCounts = Field(alias="habits")
    content: Content = "mixed"
    signals: list[str] | None = None  # Those it was fitted with. The first bundles do not store it.
    known_names: KnownNames | None = None  # Format 1 has only the names in `transition_counts`.
    redacted: bool = False  # It was fitted on a recording.
    same_task: float = 0.9  # How similar a known task is. The first bundles do not store it.
    token_table: str | None = None  # The checksum of the one that it was fitted with.
    checksums: dict[str, str] = {}

    def unknown_signals(self, table: FeatureTable) -> list[Signal]:
        """Those added since fitting. A model that was fitted without signals takes on none."""
        known = self.baselines["new_app"].tails if self.signals is None else self.signals
        unknown = [signal for signal in table.signals if signal.name not in known]
        return unknown if len(unknown) < len(table.signals) else []

    @field_validator("baselines")
    @classmethod
    def _covers_new_apps(cls, value: dict[Familiarity, Baseline]) -> dict[Familiarity, Baseline]:
        if "new_app" not in value:
            raise ValueError("new_app is missing")
        return value
