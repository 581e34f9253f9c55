"""Starting a network from another one's weights, as far as they fit."""

from itertools import product

import torch
from torch import Tensor, nn

from faceyolo.models.heads import Detect, FaceHead, Head
from faceyolo.models.network import Network

Copies = list[tuple[Tensor, Tensor]]  # (from, to)


@torch.no_grad()
def transfer_weights(source: Network, target: Network, backbone_only: bool = False) -> tuple[int, int]:
    """Copy what fits into `target`. Returns how many of its tensors were filled, and how many it has."""
    rows = range(len(target.config.backbone) if backbone_only else len(target.model) - 1)
    same_numbers = [
        copy for old, row in zip(source.model, rows, strict=False) for copy in _fitting(old, target.model[row])
    ]
    copied = _copy(max(same_numbers, _aligned(source, target, rows), key=_size))
    if not backbone_only:
        copied += _transfer_head(source.head, target.head)
        if source.refiner and target.refiner:
            copied += _copy(_fitting(source.refiner, target.refiner))
    return copied, len(target.state_dict())


def _fitting(source: nn.Module, target: nn.Module) -> Copies:
    """Tensors of one name and shape. A bias or a BatchNorm goes only with the weight before it."""
    stored, copies, weight_fits = source.state_dict(), [], True
    for name, tensor in target.state_dict().items():
        # A row that is repeated once has no `0.` before its names.
        found = [stored[key] for key in (name, name.removeprefix("0."), f"0.{name}") if key in stored]
        fits = bool(found) and found[0].shape == tensor.shape
        if tensor.ndim > 1:
            weight_fits = fits
        if fits and weight_fits:
            copies.append((found[0], tensor))
    return copies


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


def _transfer_head(source: Head, target: Head) -> int:
    if type(source) is not type(target):
        return 0
    if not (isinstance(source, Detect | FaceHead) and isinstance(target, Detect | FaceHead)):
        return _copy(_fitting(source, target))
    # One convolution a level gives all the outputs of each prior: copy the parts that kept their size.
    copied = 0
    for old_level, new_level in zip(source.m, target.m, strict=False):
        for stored, tensor in zip(old_level.parameters(), new_level.parameters(), strict=True):
            parts = zip(_parts(stored, source.widths), _parts(tensor, target.widths), strict=True)
            if not _copy([(old, new) for old, new in parts if old.shape == new.shape]):
                break
            copied += 1
    return copied


def _parts(tensor: Tensor, widths: list[int]) -> tuple[Tensor, ...]:
    return tensor.unflatten(0, (-1, sum(widths))).split(widths, 1)


def _copy(copies: Copies) -> int:
    for old, new in copies:
        new.copy_(old)
    return len(copies)
