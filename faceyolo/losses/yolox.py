"""YOLOX's terms. Unlike YOLOv5's, its class score learns the IoU, and its objectness is `binary_objectness`."""

import torch
from torch import Tensor

from faceyolo.losses.averages import Average
from faceyolo.losses.scores import cross_entropy
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import MatchedClassTerm, Term


class ClassIou(MatchedClassTerm):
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
