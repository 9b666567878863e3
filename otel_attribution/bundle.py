"""Load, verify and save a bundle: a folder of ONNX, npz and JSON files, and never pickle.

A bundle is replaced in one step, the renaming of its manifest. The new parts wait under hidden
names until then, and a reader looks there first. So a reader always finds one whole bundle, even
if the writer is killed.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any, Final

import numpy as np
from pydantic import ValidationError

from otel_attribution._internal.errors import AttributionError, first_problem
from otel_attribution._internal.file_lock import file_lock
from otel_attribution.scoring.feature_extractor import FeatureExtractor
from otel_attribution.scoring.known_names import KnownNames
from otel_attribution.scoring.manifest import Manifest
from otel_attribution.scoring.model_card import model_card
from otel_attribution.scoring.run_index import RunIndex
from otel_attribution.scoring.text.encoders import TABLE_FILE
from otel_attribution.scoring.text_model import TextModel
from otel_attribution.scoring.vae import Vae

FORMAT_VERSION: Final = 2
DEFAULT_BUNDLE = Path(__file__).parent / "scoring" / "data" / "default"
MANIFEST = "manifest.json"
CARD = "README.md"
PARTS = ("encoder.onnx", "decoder.onnx", "memory.npz")

_TEXT_ARRAYS = ("rarities", "weights", "centers")
_DRAFT = ".otel-attribution-"
_READ_ATTEMPTS = 5
_LOCK_SECONDS = 30.0
_HINT = "write a new one with `otel-attribution calibrate`"
_COPY_HINT = "copy the whole bundle again"


@dataclass(frozen=True, slots=True)
class Bundle:
    manifest: Manifest
    extractor: FeatureExtractor


def load_bundle(folder: str | os.PathLike[str] | None = None) -> Bundle:
    path = DEFAULT_BUNDLE if folder is None else Path(folder).expanduser()
    if not is_bundle(path):
        cause = f"it has no {MANIFEST}" if path.is_dir() else "there is no such folder"
        raise AttributionError(f"{path} is not a model bundle: {cause}; {_HINT}")
    manifest, (encoder, decoder, arrays) = _read_files(path)
    with np.load(BytesIO(arrays), allow_pickle=False) as stored:
        run_index = RunIndex(stored["tasks"], stored["bits"])
        text = [stored[name].astype(np.float32) for name in _TEXT_ARRAYS if name in stored]
    extractor = FeatureExtractor(
        Vae(manifest.vae, encoder, decoder),
        run_index,
        manifest.transition_counts,
        manifest.content,
        manifest.known_names or KnownNames.of_actions(manifest.transition_counts),
        manifest.redacted,
        TextModel(*text) if text else None,
        manifest.same_task,
    )
    return Bundle(manifest, extractor)


def is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def check_destination(folder: Path) -> None:
    """Fail before the long work if `folder` cannot take a bundle."""
    if folder.exists():
        if not folder.is_dir():
            raise AttributionError(f"{folder} is a file; name a folder for the bundle")
        # A mount point has `lost+found`, and a writer that was killed leaves hidden files.
        names = {entry.name for entry in folder.iterdir()} - {"lost+found"}
        has_parts = PARTS[0] in names or any(folder.glob(f"{_DRAFT}*{PARTS[0]}"))
        has_files = any(not name.startswith(_DRAFT) for name in names)
        if has_files and not (MANIFEST in names and has_parts):
            raise AttributionError(f"{folder} holds files that are no bundle; name a new folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise AttributionError(f"cannot write to {nearest}; choose another path")


def save_bundle(bundle: Bundle, folder: Path) -> None:
    """Sets its checksums and version. A bundle in `folder` is replaced, and other files stay."""
    check_destination(folder)
    manifest, vae = bundle.manifest, bundle.extractor.vae
    parts = dict(zip(PARTS, (vae.encoder, vae.decoder, _arrays(bundle.extractor)), strict=True))
    manifest.format_version, manifest.token_table = FORMAT_VERSION, _token_table_checksum()
    manifest.checksums = {name: sha256(data).hexdigest() for name, data in parts.items()}
    manifest.version = _digest(manifest.model_dump(by_alias=True))
    files = parts | {CARD: model_card(manifest).encode(), MANIFEST: _dump(manifest)}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with file_lock(lambda: os.open(folder, os.O_RDONLY), _LOCK_SECONDS):
            try:
                for name, data in files.items():
                    _write(_waiting(folder, manifest, name), data)
                _waiting(folder, manifest, MANIFEST).replace(folder / MANIFEST)
            finally:
                _tidy(folder)
    except OSError as error:
        raise AttributionError(f"cannot write to {folder}: {error.strerror}") from None


def _tidy(folder: Path) -> None:
    """Give the current manifest's files their plain names, and remove those of any other."""
    with suppress(AttributionError):
        manifest = _read_manifest(folder / MANIFEST)
        for name in (*PARTS, CARD):
            with suppress(FileNotFoundError):
                _waiting(folder, manifest, name).replace(folder / name)
    for name in (*PARTS, CARD, MANIFEST):
        for left_over in folder.glob(f"{_DRAFT}*-{name}"):
            left_over.unlink(missing_ok=True)


def _arrays(extractor: FeatureExtractor) -> bytes:
    index, text = extractor.run_index, extractor.text_model
    arrays: dict[str, Any] = {"tasks": index.tasks.astype(np.float16), "bits": index.packed}
    arrays |= {name: getattr(text, name).astype(np.float16) for name in _TEXT_ARRAYS if text}
    np.savez_compressed(stream := BytesIO(), **arrays)
    return stream.getvalue()


def _waiting(folder: Path, manifest: Manifest, name: str) -> Path:
    return folder / f"{_DRAFT}{sha256(manifest.version.encode()).hexdigest()[:12]}-{name}"


def _write(path: Path, data: bytes) -> None:
    # Saving the same bundle twice must not cut short a file that its manifest already counts on.
    draft = path.with_name(f"{_DRAFT}draft-{path.name}")
    with draft.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(path)


def _read_files(folder: Path) -> tuple[Manifest, list[bytes]]:
    attempts = _READ_ATTEMPTS
    while True:
        manifest = _read_manifest(folder / MANIFEST)
        try:
            return manifest, [_read_part(folder, manifest, name) for name in PARTS]
        except AttributionError:
            attempts -= 1
            if not attempts or _read_manifest(folder / MANIFEST).version == manifest.version:
                raise


def _read_part(folder: Path, manifest: Manifest, name: str) -> bytes:
    try:
        data = _waiting(folder, manifest, name).read_bytes()
    except OSError:
        data = _read(folder / name)
    if sha256(data).hexdigest() != manifest.checksums.get(name):
        problem = "is damaged or belongs to another bundle"
        raise AttributionError(f"{folder / name} {problem}; {_COPY_HINT}")
    return data


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads(_read(path))
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise AttributionError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade otel-attribution"
            )
        manifest = Manifest.model_validate(fields)
    except ValidationError as error:
        raise AttributionError(f"{path} is damaged ({first_problem(error)}); {_HINT}") from None
    except (ValueError, RecursionError):
        raise AttributionError(f"{path} is not valid JSON; {_HINT}") from None
    # Format 1 has neither. Asking for both keeps one changed digit from turning the check off.
    if manifest.format_version > 1 or manifest.token_table:
        if _digest(fields) != manifest.version:
            raise AttributionError(f"{path} was changed after it was written; {_COPY_HINT}")
        if manifest.token_table != _token_table_checksum():
            raise AttributionError(f"{path} was fitted with another token table; {_HINT}")
    return manifest


def _digest(fields: Mapping[str, Any]) -> str:
    """Of the values, so that a change of spacing, line endings or order does no harm."""
    values = {name: value for name, value in fields.items() if name != "version"}
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


@cache
def _token_table_checksum() -> str:
    return sha256(TABLE_FILE.read_bytes()).hexdigest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise AttributionError(f"cannot read {path}: {error.strerror}; {_COPY_HINT}") from None


def _dump(manifest: Manifest) -> bytes:
    # Unlike pydantic's writer, json's takes a lone surrogate in a name.
    return json.dumps(manifest.model_dump(by_alias=True), separators=(",", ":")).encode() + b"\n"
