"""The processor's settings. An argument beats its variable, which beats the default."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from otel_attribution._internal.errors import AttributionError, first_problem

VARIABLE_PREFIX = "OTEL_ATTRIBUTION_"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Path | None = None
    model_optional: bool = False  # Until `model` holds a sound bundle, use the bundled one.
    reload_seconds: float = Field(default=2.0, ge=0, le=86_400)
    data_dir: Path | None = None  # Gives defaults to `model`, `model_optional` and `record_file`.
    rules: Path | None = None
    plugins: str = ""  # Modules or files, with commas between.
    # Tempo's metrics and the Collector's tail sampler give up on a span after 30 s.
    max_hold_seconds: float = Field(default=20.0, ge=0, le=86_400)
    max_memory_bytes: int = Field(default=256 * 2**20, ge=64 * 2**10)
    flush_on_sigterm: bool = False

    judge: str | None = Field(default=None, pattern=r"^\S+$")  # A litellm model's name.
    judge_traces_per_minute: int = Field(default=10, ge=1, le=100_000)
    judge_timeout_seconds: float = Field(default=60.0, gt=0, le=600)
    judge_dollars_per_day: float = Field(default=5.0, gt=0)
    judge_quotes: bool = False  # Let the judge's own words, which may quote a prompt, on spans.

    episode_file: Path | None = None
    episode_text: bool = False
    record_file: Path | None = None

    @classmethod
    def resolve(
        cls, arguments: Mapping[str, object], environment: Mapping[str, str] = os.environ
    ) -> Self:
        """Fill what `arguments` leaves out, or gives as None, from the environment."""
        given = {name: value for name, value in arguments.items() if value is not None}
        # OpenTelemetry treats an empty variable as unset.
        found = {
            name: text
            for name in cls.model_fields.keys() - given.keys()
            if (text := environment.get(VARIABLE_PREFIX + name.upper(), "").strip())
        }
        try:
            settings = cls.model_validate(found | given)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            source = VARIABLE_PREFIX + name.upper() if name in found else "that argument"
            raise AttributionError(f"{first_problem(error)}; correct or remove {source}") from None
        if (folder := settings.data_dir) is None:
            return settings
        defaults: dict[str, object] = {"record_file": folder / "runs" / "runs.jsonl"}
        if settings.model is None:
            defaults |= {"model": folder / "model", "model_optional": True}
        unset = defaults.keys() - settings.model_fields_set
        return settings.model_copy(update={name: defaults[name] for name in unset})
