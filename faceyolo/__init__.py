"""Train, evaluate and run face detectors with landmarks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faceyolo.errors import InputError
    from faceyolo.faces import Faces
    from faceyolo.inference.detector import FaceDetector
    from faceyolo.inference.streaming import detect_sources
    from faceyolo.models.network import create_model

__all__ = ["FaceDetector", "Faces", "InputError", "create_model", "detect_sources"]

_HOMES = {
    "FaceDetector": "faceyolo.inference.detector",
    "Faces": "faceyolo.faces",
    "InputError": "faceyolo.errors",
    "create_model": "faceyolo.models.network",
    "detect_sources": "faceyolo.inference.streaming",
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps torch out of programs that only detect or evaluate.
    if name not in _HOMES:
        raise AttributeError(f"module 'faceyolo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
