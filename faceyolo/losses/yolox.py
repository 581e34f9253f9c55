"""YOLOX's terms. Unlike YOLOv5's, its objectness learns 1 and its class score learns the IoU."""

import torch
from torch import Tensor

from faceyolo.losses.averages import Average
from faceyolo.losses.scores import cross_entropy
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import Term
from faceyolo.structures import HeadTraits


class Foreground(Term):
    """Cross-entropy on every prior's objectness, against whether it is matched."""

    name = "foreground"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        assert rows.predictions.quality_logits is not None
        wanted = rows.per_prior(rows.boxes.new_ones(len(rows.boxes)))
        return average.over_priors(cross_entropy(rows.predictions.quality_logits, wanted))

    def objection(self, head: HeadTraits) -> str | None:
        return None if head.quality == "objectness" else "the head has no objectness output"


class ClassIou(Term):
    """Cross-entropy on matched priors' classes, against the IoU at the face's class."""

    name = "class_iou"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        logits = rows.matched.class_logits
        wanted = torch.zeros_like(logits).scatter_(1, rows.labels[:, None], rows.iou().detach()[:, None])
        return average.over_matches(cross_entropy(logits, wanted).sum(-1))


class SquaredIou(Term):
    name = "squared_iou"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        return average.over_matches(1 - rows.iou().square())
