"""Converted models, kept in the user's cache folder so that later runs need no torch."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from faceyolo.files import replacing, user_path

KEPT_MODELS = 32
_SUFFIX = ".converted"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PACKAGE = Path(__file__).parent.parent
# The code that shapes a converted model. Unlike a version number, it also changes in a clone that is being edited.
_SOURCES = (
    "boxes.py",
    "structures.py",
    "config/model.py",
    "models/**/*.py",
    *(
        f"inference/{name}.py"
        for name in ("backend", "conversion", "graphs", "onnx_backend", "sparse_head", "torch_backend", "tuning")
    ),
)


def cache_folder() -> Path:
    if chosen := os.environ.get("FACEYOLO_CACHE"):
        return user_path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("faceyolo", appauthor=False)


def cached(weights: Path, convert: Callable[[Path], bytes]) -> bytes:
    """`convert(weights)`, computed once for each content. A damaged or unwritable cache only costs time."""
    key = _key(weights)
    entry = cache_folder() / f"{key}{_SUFFIX}"
    with suppress(OSError):
        stored = entry.read_bytes()
        if hashlib.sha256(model := stored[_CHECKSUM_BYTES:]).digest() == stored[:_CHECKSUM_BYTES]:
            return model
    model = convert(weights)
    if _key(weights) == key:  # a training run may have replaced the file meanwhile
        with suppress(OSError):
            with replacing(entry) as temporary:
                temporary.write_bytes(hashlib.sha256(model).digest() + model)
            entries = sorted(entry.parent.glob(f"[!.]*{_SUFFIX}"), key=lambda path: path.stat().st_mtime)
            for old in entries[:-KEPT_MODELS]:
                old.unlink()
    return model


def _key(weights: Path) -> str:
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    for pattern in _SOURCES:
        for source in sorted(_PACKAGE.glob(pattern)):
            digest.update(source.read_bytes())
    return digest.hexdigest()
