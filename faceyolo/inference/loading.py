"""Choosing the runtime for some weights and a device. Each runtime is imported only once it is chosen."""

import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from faceyolo import resources
from faceyolo.errors import InputError, unknown
from faceyolo.inference.backend import Backend, ConversionError
from faceyolo.inference.cache import cached
from faceyolo.inference.device import device_name

if TYPE_CHECKING:
    from faceyolo.models.network import Network

BACKENDS = ("auto", "onnx", "torch")
SHIPPED_CHECKPOINT = "faceyolo-n.pt"
SHIPPED_INT8 = "faceyolo-n-int8.onnx"
ONNX_NEEDS_CPU = "faceyolo runs ONNX on the CPU only; on a GPU, use a checkpoint and the torch backend"


def open_backend(weights: "str | Path | Network | None", device: str | None, backend: str) -> Backend:
    if backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    if not (weights is None or isinstance(weights, str | PathLike)):
        return _open_network(weights, device, backend)
    is_onnx_file = Path(weights or "").suffix.lower() == ".onnx"
    if is_onnx_file and backend == "torch":
        raise InputError(f"{weights} is an ONNX file, which the torch backend cannot run; give it a checkpoint")
    needs_onnx = is_onnx_file or backend == "onnx"
    device = device_name("cpu" if needs_onnx and device in (None, "") else device)
    if needs_onnx and device != "cpu":
        raise InputError(ONNX_NEEDS_CPU)
    if backend == "torch" or device != "cpu":
        return _open_checkpoint(_find(weights, SHIPPED_CHECKPOINT), device)

    from faceyolo.inference.onnx_backend import OnnxBackend

    path = _find(weights, SHIPPED_INT8)
    if is_onnx_file or not weights:
        return OnnxBackend(path.read_bytes(), path)
    try:
        return OnnxBackend(cached(path, _convert), path)
    except ConversionError as error:
        if needs_onnx:
            raise
        warnings.warn(f"{path} runs on PyTorch, which is slower: {error}", stacklevel=3)
        return _open_checkpoint(path, device)


def _find(weights: str | Path | None, shipped: str) -> Path:
    # By its full path, so that a file of the same name in the current folder is not taken for the shipped one.
    path = Path(weights or resources.SHIPPED / "weights" / shipped)
    return resources.find(path, "weights", ".onnx" if path.suffix.lower() == ".onnx" else ".pt")


def _convert(path: Path) -> bytes:
    from faceyolo.models.checkpoint import load_checkpoint

    return _as_onnx(load_checkpoint(path).network)


def _as_onnx(network: "Network") -> bytes:
    from faceyolo.inference.conversion import convert
    from faceyolo.inference.tuning import tune

    return tune(convert(network, fast=True)).SerializeToString()


def _open_checkpoint(path: Path, device: str) -> Backend:
    import torch

    from faceyolo.inference.torch_backend import TorchBackend
    from faceyolo.models.checkpoint import load_checkpoint
    from faceyolo.models.fuse import fuse

    network = fuse(load_checkpoint(path).network)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return TorchBackend(network, cuda_graphs=device != "cpu")


def _open_network(network: "Network", device: str | None, backend: str) -> Backend:
    from faceyolo.inference.torch_backend import TorchBackend
    from faceyolo.models.network import Network

    if not isinstance(network, Network):
        raise InputError(f"weights must be a path or a Network, not {type(network).__name__}")
    opened = TorchBackend(network)
    if device not in (None, "") and device_name(device) != str(opened.device):
        raise InputError(f"a Network runs where it lies, which is {opened.device}; move it with .to() first")
    if backend != "onnx":
        return opened
    if opened.device.type != "cpu":
        raise InputError(ONNX_NEEDS_CPU)

    from faceyolo.inference.onnx_backend import OnnxBackend

    return OnnxBackend(_as_onnx(network), "the network")
