"""What heads share: the grid of priors and the flat order of outputs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from faceyolo.structures import HeadTraits, Level, Predictions, Priors


class Head(nn.Module):
    """Built as `Head(config, channels, strides, *args)` and called with one feature map a source row."""

    traits: HeadTraits

    def forward(self, features: list[Tensor]) -> Predictions:
        raise NotImplementedError


def grid_priors(shapes: Sequence[Sequence[int]], strides: Sequence[int], sizes: Tensor) -> Priors:
    """Priors for grids of (rows, columns), given `sizes` [levels, anchors, 2] in pixels."""
    levels, tables, start = [], [], 0
    for (rows, columns), stride, anchors in zip(shapes, strides, sizes, strict=True):
        shape = (len(anchors), rows, columns)
        x = (torch.arange(columns, device=sizes.device, dtype=torch.float32) + 0.5) * stride
        y = (torch.arange(rows, device=sizes.device, dtype=torch.float32) + 0.5) * stride
        parts = (x, y[:, None], x.new_full((), stride), anchors[:, 0, None, None], anchors[:, 1, None, None])
        tables.append(torch.stack([part.expand(shape) for part in parts], -1).reshape(-1, 5))
        levels.append(Level(start, *shape, stride))
        start = start + len(anchors) * rows * columns
    centers, prior_strides, prior_sizes = torch.cat(tables).split([2, 1, 2], -1)
    return Priors(centers, prior_strides, prior_sizes, tuple(levels))


def flatten(output: Tensor, anchors: int = 1) -> Tensor:
    """[B, anchors × D, H, W] to [B, anchors × H × W, D], the order of `grid_priors`."""
    return output.flatten(2).unflatten(1, (anchors, -1)).transpose(2, 3).flatten(1, 2)


def in_float32(layer: nn.Module, features: Tensor) -> Tensor:
    """Run an output layer outside mixed precision, which would round boxes and landmarks to whole pixels."""
    if not torch.is_autocast_enabled(features.device.type):
        return layer(features).float()
    with torch.autocast(features.device.type, enabled=False):
        return layer(features.float())


def as_points(codes: Tensor) -> Tensor:
    """[B, P, 2K] to [B, P, K, 2], also for K = 0."""
    return codes.unflatten(-1, (codes.shape[-1] // 2, 2))


def class_scores(predictions: Predictions) -> Tensor:
    return predictions.class_logits.sigmoid()


def quality_scores(predictions: Predictions) -> Tensor:
    assert predictions.quality_logits is not None
    return predictions.quality_logits.sigmoid()[..., None]


def quality_times_class_scores(predictions: Predictions) -> Tensor:
    return quality_scores(predictions) * class_scores(predictions)
