"""FCOS's head: two towers that all levels share, and distances to a box's four sides."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from faceyolo.config.model import ModelConfig
from faceyolo.errors import InputError
from faceyolo.models.heads import base
from faceyolo.models.heads.face import BASE_SIZE_IN_STRIDES, OffsetCoder
from faceyolo.structures import HeadTraits, Predictions, Priors

INITIAL_LOGIT = math.log(0.01 / 0.99)
CHANNELS_PER_GROUP = 8  # the paper's 32 groups of 256 channels

Depth = Annotated[int, Field(ge=0, le=16)]


class DistanceCoder(OffsetCoder):
    """Left, top, right and bottom distances in strides.

    They may be negative, unlike the authors', so that a point can predict a tiny face that lies beside it.
    """

    def boxes(self, codes: Tensor, priors: Priors) -> Tensor:
        before, after = (codes * priors.strides).chunk(2, -1)
        low, high = priors.centers - before, priors.centers + after
        return torch.cat([low.minimum(high), low.maximum(high)], -1)


class TowerHead(base.Head):
    """Classes from one tower; boxes, landmarks and whatever `quality` a subclass adds from the other."""

    base_sizes: Tensor

    def __init__(self, config: ModelConfig, channels: list[int], strides: list[int], depth: int) -> None:
        super().__init__()
        if len(set(channels)) > 1:
            raise InputError(f"its levels share their weights, so they need one width, not {channels}")
        self.strides, self.width = strides, channels[0]
        self.score_rule = base.class_scores
        self.class_tower, self.box_tower = _tower(self.width, depth), _tower(self.width, depth)
        self.classes = output_layer(self.width, config.nc, INITIAL_LOGIT)
        self.geometry = output_layer(self.width, 4 + 2 * config.landmarks)
        assert self.geometry.bias is not None
        self.geometry.bias.detach()[:4] = BASE_SIZE_IN_STRIDES / 2
        self.scales = nn.Parameter(torch.ones(len(strides)))
        sizes = [[[float(BASE_SIZE_IN_STRIDES * stride)] * 2] for stride in strides]
        self.register_buffer("base_sizes", torch.tensor(sizes), persistent=False)

    def quality(self, box_features: list[Tensor]) -> list[Tensor] | None:
        """[B, 1, H, W] logits a level."""
        raise NotImplementedError

    def forward(self, features: list[Tensor]) -> Predictions:
        box_features = [self.box_tower(level) for level in features]
        classes = [base.in_float32(self.classes, self.class_tower(level)) for level in features]
        geometry = [base.in_float32(self.geometry, level) for level in box_features]
        quality, shapes = self.quality(box_features), [level.shape[2:] for level in features]
        return Predictions(
            priors=base.grid_priors(shapes, self.strides, self.base_sizes.float()),
            coder=DistanceCoder(),
            score_rule=self.score_rule,
            image_size=(shapes[0][0] * self.strides[0], shapes[0][1] * self.strides[0]),
            box_codes=joined([level[:, :4] * self.scales[number] for number, level in enumerate(geometry)]),
            landmark_codes=base.as_points(joined(geometry)[..., 4:]),
            class_logits=joined(classes),
            quality_logits=joined(quality).squeeze(-1) if quality else None,
        )


class FcosHead(TowerHead):
    """It has a centre-ness output if the loss has that term."""

    def __init__(self, config: ModelConfig, channels: list[int], strides: list[int], depth: Depth = 4) -> None:
        super().__init__(config, channels, strides, depth)
        trained = any(term.type == "centerness" for term in config.loss.values())
        self.centerness = output_layer(self.width, 1) if trained else None
        self.score_rule = centered_scores if trained else base.class_scores
        self.traits = HeadTraits("FcosHead", len(strides), quality="centerness" if trained else None)

    def quality(self, box_features: list[Tensor]) -> list[Tensor] | None:
        return None if self.centerness is None else [base.in_float32(self.centerness, level) for level in box_features]


def centered_scores(predictions: Predictions) -> Tensor:
    return base.quality_times_class_scores(predictions).sqrt()


def output_layer(inputs: int, outputs: int, bias: float = 0.0, kernel: int = 3) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.constant_(layer.bias, bias)
    return layer


def group_norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(channels // math.gcd(channels, CHANNELS_PER_GROUP), channels)


def joined(levels: list[Tensor]) -> Tensor:
    """[B, D, H, W] a level to [B, P, D]."""
    return torch.cat([base.flatten(level) for level in levels], 1)


def _tower(width: int, depth: int) -> nn.Sequential:
    tower = nn.Sequential()
    for _ in range(depth):
        tower.extend([nn.Conv2d(width, width, 3, padding=1, bias=False), group_norm(width), nn.ReLU(inplace=True)])
    return tower
