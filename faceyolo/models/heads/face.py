"""The anchor-free head of the faceyolo models."""

import torch
from torch import Tensor, nn

from faceyolo.boxes import from_center
from faceyolo.config.model import ModelConfig
from faceyolo.errors import InputError
from faceyolo.models.heads import base
from faceyolo.structures import HeadTraits, Predictions, Priors

BASE_SIZE_IN_STRIDES = 3
MAX_LOG_SIZE = 8.0
INITIAL_LOGIT = -5.0


class OffsetCoder:
    """Centre and landmarks are offsets from the prior's centre, in strides; the size is a log of base sizes."""

    def boxes(self, codes: Tensor, priors: Priors) -> Tensor:
        offsets, log_sizes = codes.chunk(2, -1)
        sizes = log_sizes.clamp(max=MAX_LOG_SIZE).exp() * priors.sizes
        return from_center(priors.centers + offsets * priors.strides, sizes)

    def landmarks(self, codes: Tensor, priors: Priors) -> Tensor:
        return priors.centers[..., None, :] + codes * priors.strides[..., None]


class FaceHead(base.Head):
    """A 1 × 1 convolution a level, scoring each class directly.

    The first level predicts `subdivide` × `subdivide` positions a cell, which gives small faces a finer grid
    without the cost of convolutions at that resolution.
    """

    base_sizes: Tensor

    def __init__(self, config: ModelConfig, channels: list[int], strides: list[int], subdivide: int = 1) -> None:
        super().__init__()
        if subdivide not in (1, 2, 4) or strides[0] % subdivide:
            raise InputError(f"FaceHead can subdivide cells by 1, 2 or 4, within their stride, not by {subdivide}")
        self.splits = [subdivide] + [1] * (len(strides) - 1)
        self.strides = [stride // split for stride, split in zip(strides, self.splits, strict=True)]
        self.widths = [4, 2 * config.landmarks, config.nc]
        self.traits = HeadTraits("FaceHead", len(strides))
        sizes = [[[float(BASE_SIZE_IN_STRIDES * stride)] * 2] for stride in self.strides]
        self.register_buffer("base_sizes", torch.tensor(sizes), persistent=False)
        self.m = nn.ModuleList(
            self._output_layer(width, split) for width, split in zip(channels, self.splits, strict=True)
        )

    def _output_layer(self, channels: int, split: int) -> nn.Conv2d:
        layer = nn.Conv2d(channels, split * split * sum(self.widths), 1)
        assert layer.bias is not None
        nn.init.normal_(layer.weight, std=0.01)
        layer.bias.detach().zero_().view(split * split, -1)[:, -self.widths[-1] :] = INITIAL_LOGIT
        return layer

    def forward(self, features: list[Tensor]) -> Predictions:
        outputs, shapes = [], []
        for layer, split, level in zip(self.m, self.splits, features, strict=True):
            batch, _, rows, columns = level.shape
            cells = base.in_float32(layer, level).permute(0, 2, 3, 1)
            if split > 1:
                cells = cells.unflatten(-1, (split, -1)).transpose(2, 3)
            outputs.append(cells.reshape(batch, -1, sum(self.widths)))
            shapes.append((rows * split, columns * split))
        boxes, landmarks, classes = torch.cat(outputs, 1).split(self.widths, -1)
        return Predictions(
            priors=base.grid_priors(shapes, self.strides, self.base_sizes.float()),
            coder=OffsetCoder(),
            score_rule=base.class_scores,
            image_size=(shapes[0][0] * self.strides[0], shapes[0][1] * self.strides[0]),
            box_codes=boxes,
            landmark_codes=base.as_points(landmarks),
            class_logits=classes,
        )
