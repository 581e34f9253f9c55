"""The blocks that YOLOv2 and DETR add: Darknet's passthrough and ResNet's bottleneck."""

from torch import Tensor, nn

from faceyolo.models.blocks.base import ACTIVATIONS, Block, Channels, Step
from faceyolo.models.blocks.convolutions import Conv


class Passthrough(Block):
    """Each patch of `step` × `step` cells becomes channels, so that fine features can join a coarser map."""

    def __init__(self, inputs: int, step: Step = 2) -> None:
        super().__init__(inputs * step**2, step)
        self.unshuffle = nn.PixelUnshuffle(step)

    def forward(self, features: Tensor) -> Tensor:
        return self.unshuffle(features)


class ResNetBlock(Block):
    """1 × 1, 3 × 3 and 1 × 1, a quarter as wide inside, added to the input before the last activation."""

    def __init__(self, inputs: int, out: Channels, stride: Step = 1, *, activation: str) -> None:
        super().__init__(out, stride)
        self.body = nn.Sequential(
            Conv(inputs, out // 4, activation=activation),
            Conv(out // 4, out // 4, 3, stride, activation=activation),
            Conv(out // 4, out, activated=False, activation=activation),
        )
        reshapes = inputs != out or stride > 1
        self.shortcut = (
            Conv(inputs, out, 1, stride, activated=False, activation=activation) if reshapes else nn.Identity()
        )
        self.act = ACTIVATIONS[activation]()

    def forward(self, features: Tensor) -> Tensor:
        return self.act(self.body(features) + self.shortcut(features))
