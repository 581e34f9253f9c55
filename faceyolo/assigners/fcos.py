"""FCOS (Tian et al., 2019): points near a face's centre, on the level whose range holds their largest distance."""

import math
from functools import lru_cache
from itertools import pairwise

import torch
from pydantic import Field, PositiveFloat, field_validator
from torch import Tensor

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates
from faceyolo.boxes import area
from faceyolo.structures import HeadTraits, Matches, Predictions, Priors, Targets

LIMIT_IN_STRIDES = 8  # the paper's 64, 128, 256 and 512 from stride 8 up


class RangedAssigner(Assigner):
    """A rule that gives each level a range of distances from a point to the sides of its box."""

    limits: tuple[PositiveFloat, ...] | None = None
    """Where each level's range ends and the next one's starts, in pixels."""

    @field_validator("limits")
    @classmethod
    def _rising(cls, limits: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if limits and any(low >= high for low, high in pairwise(limits)):
            raise ValueError("each must be larger than the one before")
        return limits

    def in_range(self, distances: Tensor, near: Candidates, priors: Priors) -> Tensor:
        limits = self.limits or tuple(LIMIT_IN_STRIDES * level.stride for level in priors.levels[:-1])
        low, high = _ranges(limits, distances.device)[near.levels].T
        return (low < distances) & (distances <= high)

    def objection(self, head: HeadTraits) -> str | None:
        if head.levels and self.limits and len(self.limits) != head.levels - 1:
            return f"its {head.levels} levels need {head.levels - 1} limits, not {len(self.limits)}"
        return super().objection(head)


class FcosAssigner(RangedAssigner):
    name = "fcos"
    radius: float = Field(1.5, ge=0.5, le=8)
    """Of centre sampling, in strides."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.covering(targets, predictions.priors, self.radius)
        center_sampled = near.inside & near.central(self.radius) & near.reachable(predictions.coder)

        largest_distances = (targets.sizes[:, None] / 2 + near.offsets.abs()).amax(-1)
        positive = near.or_nearest(center_sampled & self.in_range(largest_distances, near, predictions.priors))

        # An ambiguous point goes to the face of least area.
        return near.matches(near.uncontested(positive, cost=area(targets.sizes)[:, None]))


@lru_cache(maxsize=16)
def _ranges(limits: tuple[float, ...], device: torch.device) -> Tensor:
    """[levels, 2], kept so that no step copies them to a GPU."""
    return torch.tensor(list(pairwise((-1, *limits, math.inf))), device=device)
