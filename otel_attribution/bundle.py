"""A model bundle: a folder of ONNX graphs, arrays and a JSON manifest. It holds no pickle."""

import json
import os
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError, field_validator

from otel_attribution._internal.errors import AttributionError, first_problem
from otel_attribution.scoring.baseline import Baseline, Weights
from otel_attribution.scoring.feature_extractor import Content, Familiarity, FeatureExtractor
from otel_attribution.scoring.run_index import RunIndex
from otel_attribution.scoring.transition_counts import TransitionCounts
from otel_attribution.scoring.vae import Vae, VaeSpec

FORMAT_VERSION = 1
DEFAULT_BUNDLE = Path(__file__).parent / "scoring" / "data" / "default"
MANIFEST = "manifest.json"
CARD = "README.md"
PARTS = ("encoder.onnx", "decoder.onnx", "memory.npz")

_HINT = "write a new one with `otel-attribution train`"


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


@dataclass(frozen=True, slots=True)
class Bundle:
    manifest: Manifest
    extractor: FeatureExtractor

    def baseline(self, familiarity: Familiarity) -> Baseline:
        baselines = self.manifest.baselines
        return baselines.get(familiarity) or baselines["new_app"]

    def to_files(self) -> dict[str, bytes]:
        """The bundle's files by name. This also sets its checksums and version."""
        vae, run_index = self.extractor.vae, self.extractor.run_index
        arrays = BytesIO()
        np.savez_compressed(arrays, tasks=run_index.tasks.astype(np.float16), bits=run_index.packed)
        files = dict(zip(PARTS, (vae.encoder, vae.decoder, arrays.getvalue()), strict=True))
        manifest = self.manifest
        manifest.checksums = {name: sha256(data).hexdigest() for name, data in files.items()}
        manifest.version = sha256(_dump(manifest, exclude={"version"})).hexdigest()[:12]
        return files | {MANIFEST: _dump(manifest)}


def load_bundle(folder: str | os.PathLike[str] | None = None) -> Bundle:
    path = DEFAULT_BUNDLE if folder is None else Path(folder).expanduser()
    if not (path / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if path.is_dir() else "there is no such folder"
        raise AttributionError(f"{path} is not a model bundle: {cause}; {_HINT}")
    manifest = _read_manifest(path / MANIFEST)
    encoder, decoder, arrays = (_read_part(path / name, manifest) for name in PARTS)
    with np.load(BytesIO(arrays), allow_pickle=False) as stored:
        run_index = RunIndex(stored["tasks"], stored["bits"])
    vae = Vae(manifest.vae, encoder, decoder)
    return Bundle(
        manifest, FeatureExtractor(vae, run_index, manifest.transition_counts, manifest.content)
    )


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads(_read(path))
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise AttributionError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade otel-attribution"
            )
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise AttributionError(f"{path} is damaged ({first_problem(error)}); {_HINT}") from None
    except (ValueError, RecursionError):
        raise AttributionError(f"{path} is not valid JSON; {_HINT}") from None


def _read_part(path: Path, manifest: Manifest) -> bytes:
    data = _read(path)
    if sha256(data).hexdigest() != manifest.checksums.get(path.name):
        raise AttributionError(
            f"{path} is damaged or belongs to another bundle; copy the whole bundle again"
        )
    return data


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        hint = "copy the whole bundle again"
        raise AttributionError(f"cannot read {path}: {error.strerror}; {hint}") from None


def _dump(manifest: Manifest, exclude: set[str] | None = None) -> bytes:
    # Unlike pydantic's writer, json's takes a lone surrogate in a name.
    return (
        json.dumps(
            manifest.model_dump(by_alias=True, exclude=exclude), separators=(",", ":")
        ).encode()
        + b"\n"
    )
