"""YOLOv1's head: two fully connected layers that give every cell's boxes at once. Its outputs are all linear."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from faceyolo.boxes import from_center
from faceyolo.config.model import ModelConfig
from faceyolo.errors import InputError
from faceyolo.models.blocks.base import ACTIVATIONS, Channels
from faceyolo.models.heads import base
from faceyolo.models.heads.face import OffsetCoder
from faceyolo.structures import HeadTraits, Predictions, Priors


@dataclass(frozen=True)
class RootCoder(OffsetCoder):
    """The centre is in cells from the cell's corner; the size is the root of a share of the picture's side."""

    side: int

    def boxes(self, codes: Tensor, priors: Priors) -> Tensor:
        offsets, roots = codes.chunk(2, -1)
        return from_center(priors.centers + (offsets - 0.5) * priors.strides, roots * roots * self.side)


class Yolov1Head(base.Head):
    """Each cell has `boxes` boxes, with a confidence and landmarks each, and one class vector that they share."""

    base_sizes: Tensor

    def __init__(
        self,
        config: ModelConfig,
        channels: list[int],
        strides: list[int],
        boxes: Annotated[int, Field(ge=1, le=64)] = 2,
        hidden: Channels = 4096,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5,
    ) -> None:
        super().__init__()
        if len(channels) != 1:
            raise InputError(f"it reads one row, not {len(channels)}")
        if not config.input_size or config.input_size % strides[0]:
            raise InputError(f"its layers are fully connected, so `input_size` must be a multiple of {strides[0]}")
        self.side, self.stride, self.cells = config.input_size, strides[0], config.input_size // strides[0]
        self.boxes, self.widths, self.classes = boxes, [4, 1, 2 * config.landmarks], config.nc
        self.traits = HeadTraits("Yolov1Head", levels=1, quality="confidence")
        self.register_buffer("base_sizes", torch.full((1, boxes, 2), float(self.stride)), persistent=False)

        hidden = math.ceil(hidden * config.width_multiple / 8) * 8
        self.hidden = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channels[0] * self.cells**2, hidden),
            ACTIVATIONS[config.activation](),
            nn.Dropout(dropout),
        )
        self.output = nn.Linear(hidden, self.cells**2 * (boxes * sum(self.widths) + self.classes))
        # Boxes start in the middle of their cell and as large as it.
        box_biases = self._split(self.output.bias.detach().zero_()[None])[0]
        box_biases[..., :2], box_biases[..., 2:4] = 0.5, self.cells**-0.5

    def _split(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """[B, boxes × cells, box values] and [B, cells, classes]."""
        count = self.cells**2
        boxes, classes = output.split([count * self.boxes * sum(self.widths), count * self.classes], 1)
        return boxes.view(-1, count * self.boxes, sum(self.widths)), classes.view(-1, count, self.classes)

    def forward(self, features: list[Tensor]) -> Predictions:
        per_box, classes = self._split(base.in_float32(self.output, self.hidden(features[0])))
        boxes, confidence, landmarks = per_box.split(self.widths, -1)
        return Predictions(
            priors=base.grid_priors([(self.cells, self.cells)], [self.stride], self.base_sizes.float()),
            coder=RootCoder(self.side),
            score_rule=_confidence if self.classes == 1 else _confidence_times_class,
            image_size=(self.side, self.side),
            box_codes=boxes,
            landmark_codes=base.as_points(landmarks),
            class_logits=classes.repeat(1, self.boxes, 1),
            quality_logits=confidence.squeeze(-1),
        )


def _confidence(predictions: Predictions) -> Tensor:
    assert predictions.quality_logits is not None
    return predictions.quality_logits.clamp(0, 1)[..., None]


def _confidence_times_class(predictions: Predictions) -> Tensor:
    return _confidence(predictions) * predictions.class_logits.clamp(0, 1)
