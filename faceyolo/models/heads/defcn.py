"""DeFCN's 3D max filtering, a learned stand-in for NMS, on FCOS's head and on the faceyolo models'."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d, pixel_shuffle

from faceyolo.config.model import ModelConfig
from faceyolo.errors import InputError
from faceyolo.models.heads import base
from faceyolo.models.heads.face import FaceHead
from faceyolo.models.heads.fcos import Depth, TowerHead, group_norm, joined, output_layer
from faceyolo.structures import HeadTraits, Predictions

NARROW_FILTER_WIDTH = 8
INITIAL_SHARPNESS = 6.0
INITIAL_OPENNESS = 2.0
COARSE_SHARPENING = 5.0


class MaxFilter(nn.Module):
    """From features to one logit a cell, which can tell a cell whether a neighbour is the better one."""

    def __init__(self, width: int, normalised: bool = True, bias: float = 0.0) -> None:
        super().__init__()
        self.conv = output_layer(width, width)
        self.norm = group_norm(width) if normalised else nn.Identity()
        self.output = output_layer(width, 1, bias)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        maxima = max_3d([self.conv(level) for level in features])
        mixed = [self.norm(maximum + level).relu() for maximum, level in zip(maxima, features, strict=True)]
        return [base.in_float32(self.output, level) for level in mixed]


class DefcnHead(TowerHead):
    """FCOS's head without centre-ness. It has the filter if a loss term trains it."""

    def __init__(self, config: ModelConfig, channels: list[int], strides: list[int], depth: Depth = 4) -> None:
        super().__init__(config, channels, strides, depth)
        trained = _trains_filter(config)
        self.filter = MaxFilter(self.width) if trained else None
        self.score_rule = base.quality_times_class_scores if trained else base.class_scores
        self.traits = HeadTraits("DefcnHead", len(strides), quality="filter" if trained else None)

    def quality(self, box_features: list[Tensor]) -> list[Tensor] | None:
        return None if self.filter is None else self.filter(box_features)


class FilteredFaceHead(FaceHead):
    """FaceHead with a narrow filter, made to be learned in a short run.

    It has no GroupNorm, whose statistics differ between crops and whole photos. A learned multiple of how far each
    class logit lies below the highest near it is taken off the filter's logit, so that it favours peaks from the start.
    """

    def __init__(self, config: ModelConfig, channels: list[int], strides: list[int], subdivide: int = 1) -> None:
        super().__init__(config, channels, strides, subdivide)
        if not _trains_filter(config):
            raise InputError("no loss term trains its filter; use filtered_quality_focal or filtered_focal")
        if any(coarse % fine for fine, coarse in pairwise(self.strides)):
            raise InputError(f"its levels must run from fine to coarse, not have strides {strides}")
        self.traits = HeadTraits("FilteredFaceHead", len(strides), quality="filter")
        self.narrow = nn.ModuleList(
            nn.Conv2d(width, NARROW_FILTER_WIDTH * split * split, 1)
            for width, split in zip(channels, self.splits, strict=True)
        )
        self.filter = MaxFilter(NARROW_FILTER_WIDTH, normalised=False, bias=INITIAL_OPENNESS)
        self.sharpness = nn.Parameter(torch.full((1,), INITIAL_SHARPNESS))

    def forward(self, features: list[Tensor]) -> Predictions:
        predictions = super().forward(features)
        parts = zip(self.narrow, features, self.splits, strict=True)
        narrow = [pixel_shuffle(layer(level), split) for layer, level, split in parts]
        logits = predictions.class_logits.amax(-1)
        maps = [logits[:, level.span].reshape(-1, 1, level.rows, level.columns) for level in predictions.priors.levels]
        below_peak = joined(highest_nearby(maps, self.strides)).squeeze(-1) - logits
        if not self.training:
            # The loss shares a score between cells that nearly tie, and the loser is then a duplicate. Only on the
            # finest level is it worth keeping, since there it often finds a face that the winner misses.
            coarse = predictions.priors.strides[:, 0] > self.strides[0]
            below_peak = torch.where(coarse, COARSE_SHARPENING * below_peak, below_peak)
        quality = joined(self.filter(narrow)).squeeze(-1) - self.sharpness * below_peak
        return replace(predictions, quality_logits=quality, score_rule=base.quality_times_class_scores)


def max_3d(levels: list[Tensor]) -> list[Tensor]:
    """The maximum over 3 × 3 cells of each level and of its neighbours, resized bilinearly."""
    maxima = []
    for number, level in enumerate(levels):
        neighbours = levels[max(number - 1, 0) : number] + levels[number + 1 : number + 2]
        resized = [interpolate(other, level.shape[2:], mode="bilinear") for other in neighbours]
        maxima.append(max_pool2d(reduce(torch.maximum, resized, level), 3, 1, 1))
    return maxima


def highest_nearby(levels: list[Tensor], strides: list[int]) -> list[Tensor]:
    """Like `max_3d`, but two levels meet on the finer one's grid, so that no peak is blurred away or skipped."""
    own = [max_pool2d(level, 3, 1, 1) for level in levels]
    highest = list(own)
    for fine, coarse in pairwise(range(len(levels))):
        ratio = strides[coarse] // strides[fine]
        highest[fine] = highest[fine].maximum(max_pool2d(interpolate(levels[coarse], scale_factor=ratio), 3, 1, 1))
        highest[coarse] = highest[coarse].maximum(max_pool2d(own[fine], ratio))
    return highest


def _trains_filter(config: ModelConfig) -> bool:
    return any(term.type.startswith("filtered_") for term in config.loss.values())
