"""The config and tensors of a model that yolov5-face or YOLOv5 pickled whole."""

from typing import Any

from torch import Tensor, nn

from faceyolo.config.model import ModelConfig
from faceyolo.config.reading import validate
from faceyolo.errors import InputError
from faceyolo.models.pickles import StandIn

MAX_LAYERS = 20_000
MAX_NESTING = 12
MAX_ANCHOR_VALUES = 1_000
USUAL_LANDMARKS = 5
BOX_AND_OBJECTNESS = 5

_ARCHITECTURE_KEYS = ("depth_multiple", "width_multiple", "backbone", "head")
_ACTIVATIONS = {"SiLU": "silu", "ReLU": "relu", "LeakyReLU": "leaky"}
_LAYER_SETTINGS = ("stride", "padding", "dilation", "groups", "eps", "negative_slope")
_ANCHOR_BUFFERS = (".anchors", ".anchor_grid")


class PickledModel:
    """A tree of stand-ins, read as the modules that they replace."""

    def __init__(self, model: StandIn) -> None:
        if not isinstance(model.attributes.get("yaml"), dict):
            raise InputError(f"it holds a {model.kind} that is not a YOLOv5 detector")
        self._attributes = model.attributes
        self._layers: dict[str, StandIn] = {}
        self._collect(model, ())

    def tensors(self) -> dict[str, Tensor]:
        """What `state_dict` would give, less the anchors, which belong to the config."""
        return {
            f"{name}.{key}": tensor
            for name, layer in self._layers.items()
            for key, tensor in _own_tensors(layer).items()
            if not f"{name}.{key}".endswith(_ANCHOR_BUFFERS)
        }

    def config(self) -> ModelConfig:
        architecture = self._attributes["yaml"]
        head_name = f"model.{len(architecture['backbone']) + len(architecture['head']) - 1}"
        head, first_level = self._layers[head_name], self._layers.get(f"{head_name}.m.0")
        if head.kind != "Detect" or first_level is None:
            raise InputError(f"its {head.kind} head is not YOLOv5's anchor-based Detect")
        kinds = [layer.kind for layer in self._layers.values()]
        if any(f"{name}.bn" not in self._layers for name, layer in self._layers.items() if layer.kind == "Conv"):
            raise InputError("it was saved after fuse(), without BatchNorm; use the checkpoint that training wrote")

        anchors = _anchors_in_pixels(head)
        names = self._attributes.get("names") or []
        names = [str(name) for name in (map(names.get, sorted(names)) if isinstance(names, dict) else names)]
        width = len(_own_tensors(first_level)["weight"]) // (len(anchors[0]) // 2)
        classes, landmarks = split_head_width(width, [head.attributes.get("nc"), architecture.get("nc"), len(names)])
        values = {key: architecture[key] for key in _ARCHITECTURE_KEYS} | {
            "nc": classes,
            "names": names if len(names) == classes else None,
            "landmarks": landmarks,
            "anchors": anchors,
            "activation": next((_ACTIVATIONS[kind] for kind in kinds if kind in _ACTIVATIONS), "silu"),
            "single_class_score": classes == 1,
        }
        return validate(ModelConfig, values, "its model YAML")

    def check_same_layers(self, network: nn.Module) -> None:
        """Forks change activations and strides in their source, which neither the YAML nor the tensors show."""
        for name, ours in network.named_modules():
            theirs = self._layers.get(name)
            if theirs is None or next(ours.children(), None) or not type(ours).__module__.startswith("torch."):
                continue
            settings = [key for key in _LAYER_SETTINGS if hasattr(ours, key)]
            if theirs.kind != type(ours).__name__ or any(
                theirs.attributes.get(key) != getattr(ours, key) for key in settings
            ):
                raise InputError(f"it comes from a modified YOLOv5: its {theirs.kind} at {name} differs from {ours}")

    def _collect(self, layer: StandIn, path: tuple[str, ...]) -> None:
        if len(self._layers) > MAX_LAYERS or len(path) > MAX_NESTING:
            raise InputError(f"it has more than {MAX_LAYERS:,} layers, or nests them more than {MAX_NESTING} deep")
        self._layers[".".join(path)] = layer
        for name, child in layer.attributes.get("_modules", {}).items():
            if isinstance(child, StandIn):
                self._collect(child, (*path, name))


def split_head_width(width: int, stated_classes: list[Any]) -> tuple[int, int]:
    """Class and landmark counts from the channels of one anchor, and the class counts that the file states."""
    spare = width - BOX_AND_OBJECTNESS
    fitting = [
        (classes, (spare - classes) // 2)
        for classes in stated_classes
        if isinstance(classes, int) and 0 < classes <= spare and (spare - classes) % 2 == 0
    ]
    usual = [counts for counts in fitting if counts[1] in (0, USUAL_LANDMARKS)]
    if fitting:
        return (usual or fitting)[0]
    if spare > 2 * USUAL_LANDMARKS:
        return spare - 2 * USUAL_LANDMARKS, USUAL_LANDMARKS
    raise InputError(f"its head has {width} channels an anchor, which fits no count of classes and landmarks")


def _anchors_in_pixels(head: StandIn) -> list[list[float]]:
    buffers = _own_tensors(head)
    anchors = buffers.get("anchor_grid", buffers["anchors"])
    if anchors.numel() > MAX_ANCHOR_VALUES:
        raise InputError(f"it has more than {MAX_ANCHOR_VALUES // 2} anchors")
    # From YOLOv5 v6.0 on, only the anchors in cells are stored.
    scale = 1 if "anchor_grid" in buffers else head.attributes["stride"].float()[:, None]
    return (anchors.float().flatten(1) * scale).tolist()


def _own_tensors(layer: StandIn) -> dict[str, Tensor]:
    entries = {**layer.attributes.get("_parameters", {}), **layer.attributes.get("_buffers", {})}
    return {name: value for name, value in entries.items() if isinstance(value, Tensor)}
