"""CSPDarknet's bottlenecks and pooling pyramids. Attribute names are those of YOLOv5's checkpoints."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from faceyolo.models.blocks.base import ACTIVATIONS, Block, Channels, Kernel, batch_norm, convolution
from faceyolo.models.blocks.convolutions import Conv
from faceyolo.models.blocks.routing import MaxPool

Expansion = Annotated[float, Field(gt=0, le=16)]


class Bottleneck(Block):
    """A 1 × 1 and a 3 × 3 Conv, added to the input if asked and the widths agree."""

    def __init__(
        self,
        inputs: int,
        out: Channels,
        shortcut: bool = True,
        groups: Channels = 1,
        expansion: Expansion = 0.5,
        *,
        activation: str,
    ) -> None:
        super().__init__(out)
        hidden = int(out * expansion)
        self.cv1 = Conv(inputs, hidden, activation=activation)
        self.cv2 = Conv(hidden, out, 3, groups=groups, activation=activation)
        self.residual = shortcut and inputs == out

    def forward(self, features: Tensor) -> Tensor:
        result = self.cv2(self.cv1(features))
        return features + result if self.residual else result


def _bottlenecks(width: int, shortcut: bool, groups: int, repeats: int, activation: str) -> nn.Sequential:
    return nn.Sequential(
        *(Bottleneck(width, width, shortcut, groups, 1.0, activation=activation) for _ in range(repeats))
    )


class C3(Block):
    """Half the channels pass through bottlenecks and half go round them."""

    def __init__(
        self,
        inputs: int,
        out: Channels,
        shortcut: bool = True,
        groups: Channels = 1,
        expansion: Expansion = 0.5,
        *,
        repeats: int = 1,
        activation: str,
    ) -> None:
        super().__init__(out)
        hidden = int(out * expansion)
        self.cv1 = Conv(inputs, hidden, activation=activation)
        self.cv2 = Conv(inputs, hidden, activation=activation)
        self.cv3 = Conv(2 * hidden, out, activation=activation)
        self.m = _bottlenecks(hidden, shortcut, groups, repeats, activation)

    def forward(self, features: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv1(features)), self.cv2(features)], 1))


class BottleneckCSP(Block):
    """C3's forerunner, whose two paths share one BatchNorm and a leaky activation."""

    def __init__(
        self,
        inputs: int,
        out: Channels,
        shortcut: bool = True,
        groups: Channels = 1,
        expansion: Expansion = 0.5,
        *,
        repeats: int = 1,
        activation: str,
    ) -> None:
        super().__init__(out)
        hidden = int(out * expansion)
        self.cv1 = Conv(inputs, hidden, activation=activation)
        self.cv2 = convolution(inputs, hidden)
        self.cv3 = convolution(hidden, hidden)
        self.cv4 = Conv(2 * hidden, out, activation=activation)
        self.bn: nn.Module = batch_norm(2 * hidden)
        self.act = ACTIVATIONS["leaky"]()
        self.m = _bottlenecks(hidden, shortcut, groups, repeats, activation)

    def forward(self, features: Tensor) -> Tensor:
        joined = torch.cat([self.cv3(self.m(self.cv1(features))), self.cv2(features)], 1)
        return self.cv4(self.act(self.bn(joined)))

    def fold(self) -> None:
        if isinstance(self.bn, nn.BatchNorm2d):
            halves = {name: tensor.chunk(2) for name, tensor in self.bn.state_dict().items() if tensor.ndim}
            for half, conv in enumerate([self.cv3, self.cv2]):
                mean, variance, scale, shift = (
                    halves[name][half] for name in ("running_mean", "running_var", "weight", "bias")
                )
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, None, mean, variance, self.bn.eps, scale, shift
                )
            self.bn = nn.Identity()


class SPP(Block):
    """Max-pools of several sizes, side by side."""

    def __init__(
        self,
        inputs: int,
        out: Channels,
        kernels: Annotated[tuple[Kernel, ...], Field(min_length=1, max_length=8)] = (5, 9, 13),
        *,
        activation: str,
    ) -> None:
        super().__init__(out)
        hidden = inputs // 2
        self.cv1 = Conv(inputs, hidden, activation=activation)
        self.cv2 = Conv(hidden * (len(kernels) + 1), out, activation=activation)
        # A pool of size b after one of size a equals one of size a + b - 1, and is far cheaper.
        self.chained = list(kernels) == sorted(set(kernels))
        earlier = (1, *kernels) if self.chained else (1,) * len(kernels)
        sizes = [kernel - before + 1 for kernel, before in zip(kernels, earlier, strict=False)]
        self.pools = nn.ModuleList(MaxPool(hidden, size, 1, size // 2) for size in sizes)

    def forward(self, features: Tensor) -> Tensor:
        pooled = [self.cv1(features)]
        for pool in self.pools:
            pooled.append(pool(pooled[-1 if self.chained else 0]))
        return self.cv2(torch.cat(pooled, 1))


class SPPF(SPP):
    """Three equal max-pools in a chain."""

    def __init__(self, inputs: int, out: Channels, kernel: Kernel = 5, *, activation: str) -> None:
        super().__init__(inputs, out, (kernel, 2 * kernel - 1, 3 * kernel - 2), activation=activation)
