"""DETR's head: a transformer turns a fixed number of learned queries into faces."""

import math
from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from faceyolo.boxes import from_center
from faceyolo.config.model import ModelConfig
from faceyolo.errors import InputError
from faceyolo.models.blocks.base import Channels
from faceyolo.models.heads import base
from faceyolo.models.heads.transformer import Layer, sine_positions
from faceyolo.structures import HeadTraits, Predictions, Priors

HEADS = 8
HIDDEN_WIDTHS = 8  # of the feed-forward networks

Depth = Annotated[int, Field(ge=1, le=48)]


class PictureCoder:
    """Codes are shares of the picture, which is every query's prior."""

    def boxes(self, codes: Tensor, priors: Priors) -> Tensor:
        centers, sizes = codes.chunk(2, -1)
        return from_center(centers * priors.sizes, sizes * priors.sizes)

    def landmarks(self, codes: Tensor, priors: Priors) -> Tensor:
        return codes * priors.sizes[..., None, :]


class DetrHead(base.Head):
    """`width` follows `width_multiple`, and the numbers of layers follow `depth_multiple`."""

    def __init__(
        self,
        config: ModelConfig,
        channels: list[int],
        strides: list[int],
        queries: Annotated[int, Field(ge=1, le=4096)] = 100,
        width: Channels = 256,
        encoder_layers: Depth = 6,
        decoder_layers: Depth = 6,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
    ) -> None:
        super().__init__()
        if len(channels) != 1:
            raise InputError(f"it reads one row, not {len(channels)}")
        width = math.ceil(width * config.width_multiple / 32) * 32
        self.stride, self.width = strides[0], width
        self.traits = HeadTraits("DetrHead", levels=0)

        def layers(count: int, decodes: bool) -> nn.ModuleList:
            count = max(round(count * config.depth_multiple), 1)
            return nn.ModuleList(Layer(width, HEADS, HIDDEN_WIDTHS * width, dropout, decodes) for _ in range(count))

        self.project = nn.Conv2d(channels[0], width, 1)
        self.encoder, self.decoder = layers(encoder_layers, decodes=False), layers(decoder_layers, decodes=True)
        self.queries = nn.Embedding(queries, width)
        self.norm = nn.LayerNorm(width)
        self.classes = nn.Linear(width, config.nc + 1)
        self.places = nn.Sequential(
            *(nn.Linear(width, width), nn.ReLU()),
            *(nn.Linear(width, width), nn.ReLU()),
            nn.Linear(width, 4 + 2 * config.landmarks),
        )

    def forward(self, features: list[Tensor]) -> Predictions:
        batch, _, rows, columns = features[0].shape
        cells = base.grid_priors([(rows, columns)], [self.stride], features[0].new_zeros(1, 1, 2).float())
        far_corners = cells.centers + self.stride / 2
        picture_size = far_corners[-1:]
        positions = sine_positions(far_corners / picture_size, self.width)

        picture = self.project(features[0]).flatten(2).transpose(1, 2)
        for layer in self.encoder:
            picture = layer(picture, positions)
        stages = [torch.zeros_like(self.queries.weight).expand(batch, -1, -1)]
        for layer in self.decoder:
            stages.append(layer(stages[-1], self.queries.weight, picture, positions))

        sizes = picture_size.expand(self.queries.num_embeddings, 2)
        priors = Priors(sizes / 2, torch.full_like(sizes[:, :1], self.stride), sizes)
        image_size = rows * self.stride, columns * self.stride
        *earlier, last = (self._read(tokens, priors, image_size) for tokens in stages[1 if self.training else -1 :])
        return replace(last, earlier=tuple(earlier))

    def _read(self, tokens: Tensor, priors: Priors, image_size: tuple[int, int]) -> Predictions:
        tokens = self.norm(tokens)
        logits, places = base.in_float32(self.classes, tokens), base.in_float32(self.places, tokens)
        boxes = places[..., :4].sigmoid()
        return Predictions(
            priors=priors,
            coder=PictureCoder(),
            score_rule=_softmax_scores,
            image_size=image_size,
            box_codes=boxes,
            landmark_codes=boxes[..., None, :2] + base.as_points(places[..., 4:]) * boxes[..., None, 2:],
            class_logits=logits[..., :-1] - logits[..., -1:],
        )


def with_no_object(class_logits: Tensor) -> Tensor:
    """[..., C + 1]. Class logits are relative to that of "no object", which is therefore 0."""
    return torch.cat([class_logits, torch.zeros_like(class_logits[..., :1])], -1)


def _softmax_scores(predictions: Predictions) -> Tensor:
    return with_no_object(predictions.class_logits).softmax(-1)[..., :-1]
