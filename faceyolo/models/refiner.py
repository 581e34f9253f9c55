"""A second look at each face, for its landmarks.

A dense head must place points for every size and offset that a face can have. This small network sees a patch in which
the box has fixed both, and learns in a minute what the head does not learn in an hour.
"""

from itertools import pairwise

from torch import Tensor, nn

from faceyolo.config.model import ModelConfig
from faceyolo.models.blocks.convolutions import Conv, RepConv
from faceyolo.models.heads.base import in_float32

LAST_MAP_SIDE = 3
OUTPUT_GAIN = 4.0


class Refiner(nn.Module):
    """Patches [N, 3, side, side], RGB from 0 to 1, to points [N, K, 2] that run from -1 to 1 across a patch."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.refiner
        self.side = LAST_MAP_SIDE * 2 ** len(config.refiner)
        self.trunk = nn.Sequential()
        for stage, (inputs, width) in enumerate(pairwise([3, *config.refiner])):
            self.trunk.append(Conv(inputs, width, 3, 2, activation=config.activation))
            if stage:
                self.trunk.append(RepConv(width, width, activation=config.activation))
        self.points = nn.Linear(LAST_MAP_SIDE**2 * config.refiner[-1], 2 * config.landmarks)
        nn.init.zeros_(self.points.bias)
        # Adam moves every weight by the same amount, so an unscaled sum of hundreds would leap about.
        self.gain = OUTPUT_GAIN / self.points.in_features

    def forward(self, patches: Tensor) -> Tensor:
        points = in_float32(self.points, self.trunk(patches).flatten(1) * self.gain)
        return points.reshape(-1, self.points.out_features // 2, 2)
