"""YOLOX's decoupled head."""

import math

import torch
from torch import Tensor, nn

from faceyolo.config.model import ModelConfig
from faceyolo.models.blocks.base import Channels
from faceyolo.models.blocks.convolutions import Conv
from faceyolo.models.heads import base
from faceyolo.models.heads.face import BASE_SIZE_IN_STRIDES, OffsetCoder
from faceyolo.models.heads.fcos import INITIAL_LOGIT, joined, output_layer
from faceyolo.structures import HeadTraits, Predictions


class DecoupledLevel(nn.Module):
    """A 1 × 1 stem, then one branch for the classes and one for box, objectness and landmarks."""

    def __init__(self, config: ModelConfig, inputs: int, width: int) -> None:
        super().__init__()
        self.stem = Conv(inputs, width, activation=config.activation)
        self.class_branch, self.box_branch = (
            nn.Sequential(*(Conv(width, width, 3, activation=config.activation) for _ in range(2))) for _ in range(2)
        )
        self.classes = output_layer(width, config.nc, INITIAL_LOGIT, kernel=1)
        self.geometry = output_layer(width, 5 + 2 * config.landmarks, kernel=1)
        assert self.geometry.bias is not None
        self.geometry.bias.detach()[2:4] = -math.log(BASE_SIZE_IN_STRIDES)  # boxes start as one cell
        self.geometry.bias.detach()[4] = INITIAL_LOGIT

    def forward(self, features: Tensor) -> Tensor:
        features = self.stem(features)
        geometry = base.in_float32(self.geometry, self.box_branch(features))
        return torch.cat([geometry, base.in_float32(self.classes, self.class_branch(features))], 1)


class DecoupledHead(base.Head):
    """Each level has its own weights. `width` is scaled by `width_multiple`."""

    base_sizes: Tensor

    def __init__(self, config: ModelConfig, channels: list[int], strides: list[int], width: Channels = 256) -> None:
        super().__init__()
        self.strides = strides
        self.widths = [4, 1, 2 * config.landmarks, config.nc]
        self.traits = HeadTraits("DecoupledHead", len(strides), quality="objectness")
        width = math.ceil(width * config.width_multiple / 8) * 8
        self.levels = nn.ModuleList(DecoupledLevel(config, inputs, width) for inputs in channels)
        sizes = [[[float(BASE_SIZE_IN_STRIDES * stride)] * 2] for stride in strides]
        self.register_buffer("base_sizes", torch.tensor(sizes), persistent=False)

    def forward(self, features: list[Tensor]) -> Predictions:
        outputs = [layers(level) for layers, level in zip(self.levels, features, strict=True)]
        boxes, objectness, landmarks, classes = joined(outputs).split(self.widths, -1)
        shapes = [level.shape[2:] for level in features]
        return Predictions(
            priors=base.grid_priors(shapes, self.strides, self.base_sizes.float()),
            coder=OffsetCoder(),
            score_rule=base.quality_times_class_scores,
            image_size=(shapes[0][0] * self.strides[0], shapes[0][1] * self.strides[0]),
            box_codes=boxes,
            landmark_codes=base.as_points(landmarks),
            class_logits=classes,
            quality_logits=objectness.squeeze(-1),
        )
