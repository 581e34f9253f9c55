"""The depthwise blocks of ShuffleNetV2 and BlazeFace. Layer positions are those of yolov5-face's checkpoints."""

from typing import Literal

import torch
from torch import Tensor, nn

from faceyolo.errors import InputError
from faceyolo.models.blocks.base import ACTIVATIONS, Block, Channels, batch_norm, convolution


def _normalised(
    inputs: int, out: int, kernel: int = 1, stride: int = 1, groups: int = 1, bias: bool = False
) -> tuple[nn.Module, nn.Module]:
    return convolution(inputs, out, kernel, stride, groups=groups, bias=bias), batch_norm(out)


def _require_same_width(inputs: int, out: int) -> None:
    if inputs != out:
        raise InputError(f"at stride 1 it must keep the width, but it takes {inputs} channels and gives {out}")


class ShuffleV2Block(Block):
    """Two branches of half the width, whose channels are then interleaved."""

    order: Tensor

    def __init__(self, inputs: int, out: Channels, stride: Literal[1, 2], *, activation: str) -> None:
        super().__init__(out, stride)
        half, act = out // 2, ACTIVATIONS[activation]
        if stride == 1:
            _require_same_width(inputs, out)
        else:
            self.branch1 = nn.Sequential(*_normalised(inputs, inputs, 3, 2, inputs), *_normalised(inputs, half), act())
        self.branch2 = nn.Sequential(
            *_normalised(half if stride == 1 else inputs, half),
            act(),
            *_normalised(half, half, 3, stride, half),
            *_normalised(half, half),
            act(),
        )
        order = [start + offset for offset in range(half) for start in (0, half)]
        self.register_buffer("order", torch.tensor(order), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        if self.stride == 1:
            first, second = features.split(self.out_channels // 2, 1)
        else:
            first, second = self.branch1(features), features
        return self._interleave(first, self.branch2(second))

    def _interleave(self, first: Tensor, second: Tensor) -> Tensor:
        if torch.compiler.is_exporting() or torch.jit.is_tracing():
            # One Gather, with no shape arithmetic even when the size is dynamic.
            return torch.cat([first, second], 1).index_select(1, self.order)
        if second.stride(1) == 1:
            # One copy that stays channels-last.
            return torch.stack([first.movedim(1, 3), second.movedim(1, 3)], 4).flatten(3).movedim(3, 1)
        return torch.stack([first, second], 2).flatten(1, 2)


class BlazeBlock(Block):
    """A 5 × 5 depthwise and a 1 × 1 convolution, added to the input, which is pooled and projected at stride 2."""

    def __init__(
        self, inputs: int, out: Channels, mid: Channels | None = None, stride: Literal[1, 2] = 1, *, activation: str
    ) -> None:
        super().__init__(out, stride)
        self.branch1 = self._branch(inputs, mid or inputs, out, stride, activation)
        self.shortcut = nn.Sequential()
        if stride == 1:
            _require_same_width(inputs, out)
        else:
            self.shortcut.extend([nn.MaxPool2d(2, 2), *_normalised(inputs, out, bias=True)])
        self.relu = ACTIVATIONS[activation]()

    @staticmethod
    def _branch(inputs: int, mid: int, out: int, stride: int, activation: str) -> nn.Sequential:
        return nn.Sequential(*_normalised(inputs, mid, 5, stride, inputs, bias=True), *_normalised(mid, out, bias=True))

    def forward(self, features: Tensor) -> Tensor:
        return self.relu(self.branch1(features) + self.shortcut(features))


class DoubleBlazeBlock(BlazeBlock):
    """A BlazeBlock that narrows to `mid` channels and applies a full 5 × 5 convolution there."""

    @staticmethod
    def _branch(inputs: int, mid: int, out: int, stride: int, activation: str) -> nn.Sequential:
        return nn.Sequential(
            *_normalised(inputs, inputs, 5, stride, inputs, bias=True),
            *_normalised(inputs, mid, bias=True),
            ACTIVATIONS[activation](),
            *_normalised(mid, mid, 5, bias=True),
            *_normalised(mid, out, bias=True),
        )
