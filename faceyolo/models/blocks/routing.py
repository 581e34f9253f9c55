"""Blocks without weights, which join or resize feature maps."""

from fractions import Fraction
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from faceyolo.errors import InputError
from faceyolo.models.blocks.base import Block, Kernel, Padding, Step, check_padding


class Concat(Block):
    def __init__(self, sources: list[int], dimension: Literal[1] = 1) -> None:
        super().__init__(sum(sources))

    def forward(self, features: list[Tensor]) -> Tensor:
        return torch.cat(features, 1)


class Add(Block):
    def __init__(self, sources: list[int]) -> None:
        if len(set(sources)) > 1:
            raise InputError(f"its sources must have the same width, but have {sources} channels")
        super().__init__(sources[0])

    def forward(self, features: list[Tensor]) -> Tensor:
        return sum(features[1:], start=features[0])


class Upsample(Block):
    def __init__(
        self, inputs: int, size: None = None, scale: Step = 2, mode: Literal["nearest", "bilinear"] = "nearest"
    ) -> None:
        super().__init__(inputs, Fraction(1, scale))
        self.scale, self.mode = float(scale), mode

    def forward(self, features: Tensor) -> Tensor:
        return functional.interpolate(features, scale_factor=self.scale, mode=self.mode)


class MaxPool(Block):
    def __init__(self, inputs: int, kernel: Kernel, stride: Step | None = None, padding: Padding = 0) -> None:
        stride = stride or kernel
        check_padding(kernel, stride, padding)
        super().__init__(inputs, stride)
        self.window = (kernel, stride, padding)

    def forward(self, features: Tensor) -> Tensor:
        return functional.max_pool2d(features, *self.window)
