"""Terms for where a face and its landmarks are."""

import math

import torch
from pydantic import PositiveFloat
from torch import Tensor

from faceyolo.boxes import IouKind, area
from faceyolo.losses.averages import Average
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import Term


class IouLoss(Term):
    name = "iou"
    kind: IouKind = "ciou"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        return average.over_matches(1 - rows.iou(self.kind))


class WingLoss(Term):
    """Feng et al.'s loss, on errors in cells: logarithmic under `width`, so small errors keep their pull."""

    name = "wing"
    reads_landmarks = True
    width: PositiveFloat = 10.0
    epsilon: PositiveFloat = 2.0

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        errors = (rows.matched.landmarks - rows.landmarks).abs() / rows.matched.priors.strides[..., None]
        curved = self.width * (errors / self.epsilon).log1p()
        straight = errors - self.width + self.width * math.log1p(self.width / self.epsilon)
        return average.over_matches(*_mean_of_visible(torch.where(errors < self.width, curved, straight), rows))


class LandmarkL1(Term):
    """Absolute error in face sizes."""

    name = "landmark_l1"
    reads_landmarks = True
    full_weight_size: PositiveFloat = 48.0
    """Smaller faces weigh less in proportion, since their labels are coarse."""

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        sizes = area(rows.boxes[:, 2:] - rows.boxes[:, :2]).sqrt()
        errors, counts = _mean_of_visible((rows.matched.landmarks - rows.landmarks).abs(), rows)
        return average.over_matches(errors / sizes, counts * (sizes / self.full_weight_size).clamp(max=1))


def _mean_of_visible(losses: Tensor, rows: TargetRows) -> tuple[Tensor, Tensor]:
    """From [M, K, 2]: each row's mean over visible coordinates, and how many those are."""
    counts = 2.0 * rows.visible.sum(1)
    return (losses * rows.visible[..., None]).sum((1, 2)) / counts.clamp(min=1), counts
