"""Folding BatchNorm and shortcuts into convolutions, for inference."""

from copy import deepcopy
from itertools import pairwise
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

ModuleType = TypeVar("ModuleType", bound=nn.Module)


@torch.no_grad()
def fuse(network: ModuleType) -> ModuleType:
    """An eval-mode copy with the same outputs and fewer layers. It cannot be trained or saved.

    A BatchNorm that follows a convolution in an `nn.Sequential` is folded here; other blocks have a `fold` method.
    """
    fused = deepcopy(network).eval()
    for module in list(fused.modules()):
        if callable(fold := getattr(module, "fold", None)):
            fold()
        elif isinstance(module, nn.Sequential):
            for index, (conv, norm) in enumerate(pairwise(list(module))):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    module[index], module[index + 1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
    fused.fused = True  # type: ignore[assignment]
    return fused.eval().requires_grad_(False)
