"""Load, verify and save a bundle: a folder of ONNX, npz and JSON files, and never pickle."""

import json
import os
import secrets
import shutil
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from otel_attribution._internal.errors import AttributionError, first_problem
from otel_attribution.scoring.feature_extractor import FeatureExtractor
from otel_attribution.scoring.manifest import Manifest
from otel_attribution.scoring.model_card import model_card
from otel_attribution.scoring.run_index import RunIndex
from otel_attribution.scoring.vae import Vae

FORMAT_VERSION = 1
DEFAULT_BUNDLE = Path(__file__).parent / "scoring" / "data" / "default"
MANIFEST = "manifest.json"
CARD = "README.md"
PARTS = ("encoder.onnx", "decoder.onnx", "memory.npz")

_HINT = "write a new one with `otel-attribution train`"
_COPY_HINT = "copy the whole bundle again"


@dataclass(frozen=True, slots=True)
class Bundle:
    manifest: Manifest
    extractor: FeatureExtractor


def load_bundle(folder: str | os.PathLike[str] | None = None) -> Bundle:
    path = DEFAULT_BUNDLE if folder is None else Path(folder).expanduser()
    if not (path / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if path.is_dir() else "there is no such folder"
        raise AttributionError(f"{path} is not a model bundle: {cause}; {_HINT}")
    manifest = _read_manifest(path / MANIFEST)
    encoder, decoder, arrays = parts = [_read(path / name) for name in PARTS]
    for name, data in zip(PARTS, parts, strict=True):
        if sha256(data).hexdigest() != manifest.checksums.get(name):
            problem = "is damaged or belongs to another bundle"
            raise AttributionError(f"{path / name} {problem}; {_COPY_HINT}")
    with np.load(BytesIO(arrays), allow_pickle=False) as stored:
        run_index = RunIndex(stored["tasks"], stored["bits"])
    vae, counts = Vae(manifest.vae, encoder, decoder), manifest.transition_counts
    return Bundle(manifest, FeatureExtractor(vae, run_index, counts, manifest.content))


def check_destination(folder: Path) -> None:
    """Fail before the long work if `folder` cannot take a bundle."""
    if folder.exists():
        if not folder.is_dir():
            raise AttributionError(f"{folder} is a file; name a folder for the bundle")
        names = {entry.name for entry in folder.iterdir()}
        if names and not {MANIFEST, PARTS[0]} <= names:
            raise AttributionError(f"{folder} holds files that are no bundle; name a new folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise AttributionError(f"cannot write to {nearest}; choose another path")


def save_bundle(bundle: Bundle, folder: Path) -> None:
    """Sets its checksums and version. A bundle in `folder` is replaced, and other files stay."""
    check_destination(folder)
    manifest, vae, index = bundle.manifest, bundle.extractor.vae, bundle.extractor.run_index
    arrays = BytesIO()
    np.savez_compressed(arrays, tasks=index.tasks.astype(np.float16), bits=index.packed)
    files = dict(zip(PARTS, (vae.encoder, vae.decoder, arrays.getvalue()), strict=True))
    manifest.checksums = {name: sha256(data).hexdigest() for name, data in files.items()}
    manifest.version = sha256(_dump(manifest, exclude={"version"})).hexdigest()[:12]
    files |= {CARD: model_card(manifest).encode(), MANIFEST: _dump(manifest)}
    # An existing folder may be a mount point, which nothing can be moved into from outside.
    home = folder if folder.exists() else folder.parent
    draft = home / f".otel-attribution-{secrets.token_hex(6)}.tmp"
    try:
        draft.mkdir(parents=True)
        for name, data in files.items():
            (draft / name).write_bytes(data)
        if home == folder:
            for name in files:
                (draft / name).replace(folder / name)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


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


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise AttributionError(f"cannot read {path}: {error.strerror}; {_COPY_HINT}") from None


def _dump(manifest: Manifest, exclude: set[str] | None = None) -> bytes:
    fields = manifest.model_dump(by_alias=True, exclude=exclude)
    # Unlike pydantic's writer, json's takes a lone surrogate in a name.
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"
