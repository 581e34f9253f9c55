"""DETR's terms, apart from GIoU. Distances are in shares of the picture."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from faceyolo.assigners.hungarian import relative_l1
from faceyolo.losses.averages import Average, shared_count
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import Term
from faceyolo.models.heads.detr import with_no_object
from faceyolo.structures import HeadTraits


class NoObjectSoftmax(Term):
    """Cross-entropy over the classes and "no object", as a weighted mean over all priors."""

    name = "no_object_softmax"
    empty_weight: PositiveFloat = 0.1

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        wanted = rows.per_class(rows.ones)
        weights = torch.cat([wanted, self.empty_weight * (1 - wanted.amax(-1, keepdim=True))], -1)
        weights = weights * rows.counted[..., None]
        losses = -with_no_object(rows.predictions.class_logits).log_softmax(-1)
        return (losses * weights).sum() / (self.empty_weight * shared_count(weights.sum() / self.empty_weight))

    def objection(self, head: HeadTraits) -> str | None:
        return f"it would leave the head's {head.quality} output untrained" if head.quality else None


class RelativeBoxL1(Term):
    name = "relative_box_l1"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        return average.over_matches(relative_l1(rows.matched.boxes, rows.boxes, rows.predictions.image_size))


class RelativeLandmarkL1(Term):
    """Not in face sizes, by which a query that is still far from a small face would outweigh all else."""

    name = "relative_landmark_l1"
    reads_landmarks = True

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        height, width = rows.predictions.image_size
        x, y = (rows.matched.landmarks - rows.landmarks).abs().unbind(-1)
        errors = (x / width + y / height) * rows.visible
        return average.over_matches(errors.sum(1) / rows.visible.sum(1).clamp(min=1))
