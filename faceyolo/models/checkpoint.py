"""Saving and loading networks. Our files hold only tensors and plain values; YOLOv5's pickles are imported."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from faceyolo import resources
from faceyolo.config.model import ModelConfig
from faceyolo.config.reading import validate
from faceyolo.errors import InputError
from faceyolo.files import replacing
from faceyolo.models.importing import PickledModel
from faceyolo.models.network import Network
from faceyolo.models.pickles import StandIn, read_pickle
from faceyolo.models.transfer import transfer_weights

__all__ = ["FORMAT", "Checkpoint", "load_checkpoint", "save_checkpoint", "transfer_weights"]

FORMAT = 1


class Checkpoint(NamedTuple):
    network: Network  # float32, in eval mode, on the CPU
    training: dict[str, Any] | None  # what the trainer needs to resume


def save_checkpoint(
    path: str | Path, network: Network, training: dict[str, Any] | None = None, half: bool = False
) -> None:
    """Replace `path` in one step, and only with a file that loads. `half` stores the weights as float16."""
    if getattr(network, "fused", False):
        raise ValueError("a fused network cannot be saved; save the network that it was made from")
    weights = {name: _stored(tensor, half) for name, tensor in network.state_dict().items()}
    if name := _first_non_finite(weights):
        raise InputError(f"{path} was not written: {name} is not finite, so training has diverged")
    contents = {
        "faceyolo_format": FORMAT,
        "config": network.config.model_dump(mode="json"),
        "weights": weights,
        "training": training,
    }
    # Through memory, since torch.save reports a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save(contents, buffer)
    buffer.seek(0)
    if objects := torch.serialization.get_unsafe_globals_in_checkpoint(buffer):
        raise TypeError(f"a checkpoint holds only tensors and plain values, not {', '.join(sorted(objects))}")
    with replacing(Path(path)) as temporary:
        temporary.write_bytes(buffer.getbuffer())


def load_checkpoint(path: str | Path) -> Checkpoint:
    """Open one of our checkpoints, or one of yolov5-face or YOLOv5 v4.0 to v7.0. Nothing in the file is run."""
    path = resources.find(path, "weights", ".pt")
    contents = read_pickle(path)
    try:
        if isinstance(contents, dict) and "faceyolo_format" in contents:
            return _from_ours(contents)
        return _from_pickled(contents)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is not laid out as a faceyolo or YOLOv5 checkpoint ({error!r:.200})") from None


def _from_ours(contents: dict[str, Any]) -> Checkpoint:
    if (version := contents["faceyolo_format"]) > FORMAT:
        raise InputError(
            f"it has checkpoint format {version}, but this faceyolo reads up to {FORMAT}; upgrade faceyolo"
        )
    config = validate(ModelConfig, contents["config"], "its config")
    return Checkpoint(_filled_network(config, contents["weights"]), contents["training"])


def _from_pickled(contents: Any) -> Checkpoint:
    candidates = [contents.get("ema"), contents.get("model")] if isinstance(contents, dict) else [contents]
    found = [candidate for candidate in candidates if isinstance(candidate, StandIn)]
    if not found:
        raise InputError("it holds no faceyolo or YOLOv5 model; a bare state_dict does not say what its network is")
    model = PickledModel(found[0])
    network = _filled_network(model.config(), model.tensors())
    model.check_same_layers(network)
    return Checkpoint(network, None)


def _filled_network(config: ModelConfig, weights: Mapping[str, Tensor]) -> Network:
    # Loading leaves the caller's random numbers as they were.
    with torch.random.fork_rng(devices=[]):
        network = Network(config)
    wanted, stored = (
        {name: list(tensor.shape) for name, tensor in tensors.items()} for tensors in (network.state_dict(), weights)
    )
    for name in wanted | stored:
        if wanted.get(name) != stored.get(name):
            raise InputError(
                f"its tensors do not fit its architecture: {name} is {stored.get(name, 'missing')} "
                f"and should be {wanted.get(name, 'absent')}"
            )
    if broken := _first_non_finite(weights):
        raise InputError(f"{broken} is not finite; the run that wrote it had diverged")
    network.load_state_dict(weights)
    return network.eval()


def _stored(tensor: Tensor, half: bool) -> Tensor:
    tensor = tensor.cpu().clone(memory_format=torch.contiguous_format)
    # A BatchNorm's variance can pass float16's range.
    fits = half and tensor.is_floating_point() and tensor.half().isfinite().all()
    return tensor.half() if fits else tensor


def _first_non_finite(weights: Mapping[str, Tensor]) -> str | None:
    return next((name for name, tensor in weights.items() if not tensor.isfinite().all()), None)
