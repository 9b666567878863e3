"""Write a bundle's folder whole, or not at all."""

import os
import secrets
import shutil
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.bundle import CARD, MANIFEST, PARTS, Bundle
from otel_attribution.training.model_card import model_card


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
    """A bundle already in `folder` is replaced; any other files there stay."""
    check_destination(folder)
    files = bundle.to_files()
    files = {CARD: model_card(bundle.manifest).encode(), **files}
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
