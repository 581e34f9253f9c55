"""Single convolutions, and the stems that start a network."""

import math

import torch
from pydantic import StrictBool
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from faceyolo.models.blocks.base import ACTIVATIONS, Block, Channels, Kernel, Padding, Step, batch_norm, convolution


class Conv(Block):
    """Convolution, BatchNorm, activation."""

    def __init__(
        self,
        inputs: int,
        out: Channels,
        kernel: Kernel = 1,
        stride: Step = 1,
        padding: Padding | None = None,
        groups: Channels = 1,
        activated: StrictBool = True,
        *,
        activation: str,
    ) -> None:
        super().__init__(out, stride)
        self.conv = convolution(inputs, out, kernel, stride, padding, groups)
        self.bn: nn.Module = batch_norm(out)
        self.act = ACTIVATIONS[activation]() if activated else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return self.act(self.bn(self.conv(features)))

    def fold(self) -> None:
        if isinstance(self.bn, nn.BatchNorm2d):
            self.conv, self.bn = fuse_conv_bn_eval(self.conv, self.bn), nn.Identity()


class DWConv(Conv):
    """A Conv with as many groups as its widths allow."""

    def __init__(
        self,
        inputs: int,
        out: Channels,
        kernel: Kernel = 1,
        stride: Step = 1,
        activated: StrictBool = True,
        *,
        activation: str,
    ) -> None:
        super().__init__(inputs, out, kernel, stride, None, math.gcd(inputs, out), activated, activation=activation)


class RepConv(Conv):
    """A Conv that trains with a shortcut before its activation, and folds into a plain convolution."""

    def __init__(self, inputs: int, out: Channels, kernel: Kernel = 3, stride: Step = 1, *, activation: str) -> None:
        super().__init__(inputs, out, kernel, stride, activation=activation)
        self.residual = inputs == out and stride == 1

    def forward(self, features: Tensor) -> Tensor:
        result = self.bn(self.conv(features))
        return self.act(result + features if self.residual else result)

    def fold(self) -> None:
        super().fold()
        if self.residual:
            center = self.conv.kernel_size[0] // 2
            self.conv.weight.data[:, :, center, center].diagonal().add_(1)
            self.residual = False


class Focus(Block):
    """Each 2 × 2 patch of pixels becomes channels, which a Conv mixes."""

    def __init__(
        self,
        inputs: int,
        out: Channels,
        kernel: Kernel = 1,
        stride: Step = 1,
        padding: Padding | None = None,
        groups: Channels = 1,
        activated: StrictBool = True,
        *,
        activation: str,
    ) -> None:
        super().__init__(out, 2 * stride)
        self.conv = Conv(4 * inputs, out, kernel, stride, padding, groups, activated, activation=activation)

    def forward(self, features: Tensor) -> Tensor:
        patches = [features[:, :, row::2, column::2] for column in (0, 1) for row in (0, 1)]
        return self.conv(torch.cat(patches, 1))


class StemBlock(Block):
    """A strided Conv, then a convolving and a pooling way of halving the size again, joined and mixed."""

    def __init__(self, inputs: int, out: Channels, kernel: Kernel = 3, stride: Step = 2, *, activation: str) -> None:
        super().__init__(out, 2 * stride)
        self.stem_1 = Conv(inputs, out, kernel, stride, activation=activation)
        self.stem_2a = Conv(out, out // 2, activation=activation)
        self.stem_2b = Conv(out // 2, out, 3, 2, activation=activation)
        self.stem_2p = nn.MaxPool2d(2, 2, ceil_mode=True)
        self.stem_3 = Conv(2 * out, out, activation=activation)

    def forward(self, images: Tensor) -> Tensor:
        features = self.stem_1(images)
        return self.stem_3(torch.cat([self.stem_2b(self.stem_2a(features)), self.stem_2p(features)], 1))
