"""YOLOv5-face's anchor head."""

import math

import torch
from torch import Tensor, nn

from faceyolo.boxes import from_center
from faceyolo.config.model import ModelConfig
from faceyolo.errors import InputError
from faceyolo.models.heads import base
from faceyolo.structures import Coder, HeadTraits, Predictions, Priors


class Yolov5Coder:
    """The centre stays within one cell of the prior's, and the size under four anchors."""

    def boxes(self, codes: Tensor, priors: Priors) -> Tensor:
        offsets, root_sizes = (2 * codes.sigmoid()).chunk(2, -1)
        return from_center(priors.centers + (offsets - 1) * priors.strides, root_sizes * root_sizes * priors.sizes)

    def landmarks(self, codes: Tensor, priors: Priors) -> Tensor:
        cell_corners = priors.centers - priors.strides / 2
        return codes * priors.sizes[..., None, :] + cell_corners[..., None, :]


class Detect(base.Head):
    """A 1 × 1 convolution a level. Channels run by anchor, then box, objectness, landmarks and classes."""

    anchors: Tensor  # [levels, anchors, 2] in pixels

    def __init__(self, config: ModelConfig, channels: list[int], strides: list[int]) -> None:
        super().__init__()
        if len(config.anchors or []) != len(channels):
            raise InputError(f"the head reads {len(channels)} levels, so `anchors` needs {len(channels)} lists")
        anchors = torch.tensor(config.anchors, dtype=torch.float32).view(len(channels), -1, 2)
        self.register_buffer("anchors", anchors, persistent=False)
        self.strides = strides
        self.widths = [4, 1, 2 * config.landmarks, config.nc]
        self.coder: Coder = Yolov5Coder()
        scores_class = config.nc > 1 or config.single_class_score
        self.score_rule = base.quality_times_class_scores if scores_class else base.quality_scores
        count = anchors.shape[1]
        self.traits = HeadTraits("Detect", len(strides), count, "objectness", center_reach=1, size_reach=4)
        self.m = nn.ModuleList(
            self._output_layer(width, stride) for width, stride in zip(channels, strides, strict=True)
        )

    def _output_layer(self, channels: int, stride: int) -> nn.Conv2d:
        layer = nn.Conv2d(channels, self.traits.anchors * sum(self.widths), 1)
        assert layer.bias is not None
        _, objectness, _, classes = layer.bias.detach().view(self.traits.anchors, -1).split(self.widths, -1)
        objectness += math.log(8 / (640 / stride) ** 2)  # eight objects in a picture of 640 px
        classes += math.log(0.6 / (self.widths[-1] - 0.99))
        return layer

    def forward(self, features: list[Tensor]) -> Predictions:
        outputs = [base.in_float32(layer, level) for layer, level in zip(self.m, features, strict=True)]
        flat = torch.cat([base.flatten(output, self.traits.anchors) for output in outputs], 1)
        boxes, objectness, landmarks, classes = flat.split(self.widths, -1)
        shapes = [output.shape[2:] for output in outputs]
        return Predictions(
            priors=base.grid_priors(shapes, self.strides, self.anchors.float()),
            coder=self.coder,
            score_rule=self.score_rule,
            image_size=(shapes[0][0] * self.strides[0], shapes[0][1] * self.strides[0]),
            box_codes=boxes,
            landmark_codes=base.as_points(landmarks),
            class_logits=classes,
            quality_logits=objectness.squeeze(-1),
        )
