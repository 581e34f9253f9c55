"""Choosing the runtime for some weights and a device."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from faceyolo import resources
from faceyolo.errors import unknown
from faceyolo.inference.backend import Backend
from faceyolo.inference.device import device_name

if TYPE_CHECKING:
    from faceyolo.models.network import Network

BACKENDS = ("auto", "onnx", "torch")


def open_backend(weights: "str | Path | Network | None", device: str | None, backend: str) -> Backend:
    if backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    from faceyolo.inference.torch_backend import TorchBackend

    if not (weights is None or isinstance(weights, str | PathLike)):
        return TorchBackend(weights)
    from faceyolo.models.checkpoint import load_checkpoint
    from faceyolo.models.fuse import fuse

    path = resources.find(weights or "faceyolo-n", "weights", ".pt")
    return TorchBackend(fuse(load_checkpoint(path).network).to(device_name(device)))
