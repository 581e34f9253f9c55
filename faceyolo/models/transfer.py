"""Starting a network from another one's weights, as far as they fit."""

from itertools import product

import torch
from torch import Tensor, nn

from faceyolo.config.model import ModelConfig
from faceyolo.models.importing import BOX_AND_OBJECTNESS
from faceyolo.models.network import Network

Copies = list[tuple[Tensor, Tensor]]  # (from, to)


@torch.no_grad()
def transfer_weights(source: Network, target: Network, backbone_only: bool = False) -> tuple[int, int]:
    """Copy what fits into `target`. Returns how many of its tensors were filled, and how many it has."""
    rows = range(len(target.config.backbone) if backbone_only else len(target.model) - 1)
    same_numbers = [
        copy for old, row in zip(source.model, rows, strict=False) for copy in _fitting(old, target.model[row])
    ]
    copies = max(same_numbers, _aligned(source, target, rows), key=_size)
    for old, new in copies:
        new.copy_(old)
    in_head = 0 if backbone_only else _transfer_head(source, target)
    return len(copies) + in_head, len(target.state_dict())


def _fitting(source: nn.Module, target: nn.Module) -> Copies:
    """Tensors of one name and shape. A bias or a BatchNorm goes only with the weight before it."""
    stored, copies, weight_fits = source.state_dict(), [], True
    for name, tensor in target.state_dict().items():
        # A row that is repeated once has no `0.` before its names.
        old = stored.get(name, stored.get(name.removeprefix("0.") if _is_chain(target) else f"0.{name}"))
        fits = old is not None and old.shape == tensor.shape
        if tensor.ndim > 1:
            weight_fits = fits
        if fits and weight_fits:
            copies.append((old, tensor))
    return copies


def _is_chain(row: nn.Module) -> bool:
    return isinstance(row, nn.Sequential)


def _size(copies: Copies) -> int:
    return sum(tensor.numel() for _, tensor in copies)


def _aligned(source: Network, target: Network, rows: range) -> Copies:
    """Pair rows that are in the same part of their networks and at the same stride, best fit first."""
    old_neck, new_neck = len(source.config.backbone), len(target.config.backbone)
    candidates = {
        (old, new): _fitting(source.model[old], target.model[new])
        for old, new in product(range(len(source.model) - 1), rows)
        if (old < old_neck) == (new < new_neck) and source.model.strides[old] == target.model.strides[new]
    }

    def rank(pair: tuple[int, int]) -> tuple[int, int]:
        return -_size(candidates[pair]), abs((pair[0] - old_neck) - (pair[1] - new_neck))

    copies, used, filled = [], set(), set()
    for old, new in sorted(candidates, key=rank):
        if old not in used and new not in filled:
            copies += candidates[old, new]
            used.add(old)
            filled.add(new)
    return copies


def _transfer_head(source: Network, target: Network) -> int:
    old, new = source.config, target.config
    if old.head[-1].module != new.head[-1].module:
        return 0
    if new.head[-1].module == "Detect":
        return _transfer_anchor_channels(source, target)
    copies = _fitting(source.head, target.head)
    for stored, tensor in copies:
        tensor.copy_(stored)
    return len(copies)


def _transfer_anchor_channels(source: Network, target: Network) -> int:
    """Detect has one convolution a level for all outputs, so copy those whose meaning is the same."""
    old, new = source.config, target.config
    shared = [slice(0, BOX_AND_OBJECTNESS + (2 * new.landmarks if old.landmarks == new.landmarks else 0))]
    if old.nc == new.nc:
        shared.append(slice(-new.nc, None))
    copied = 0
    for old_level, new_level in zip(source.head.m, target.head.m, strict=False):
        if _by_anchor(old_level.weight, old)[:, 0].shape == _by_anchor(new_level.weight, new)[:, 0].shape:
            for stored, tensor in zip(old_level.parameters(), new_level.parameters(), strict=True):
                for channels in shared:
                    _by_anchor(tensor, new)[:, channels] = _by_anchor(stored, old)[:, channels]
                copied += 1
    return copied


def _by_anchor(tensor: Tensor, config: ModelConfig) -> Tensor:
    return tensor.unflatten(0, (-1, BOX_AND_OBJECTNESS + 2 * config.landmarks + config.nc))
