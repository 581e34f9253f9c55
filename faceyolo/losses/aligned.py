"""TOOD's task-aligned terms: a positive's score target and box weight follow its rank among its face's positives."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from faceyolo.boxes import IouKind
from faceyolo.losses.averages import Average, shared_count
from faceyolo.losses.scores import cross_entropy
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import Term
from faceyolo.structures import HeadTraits


class Aligned(Term):
    alpha: NonNegativeFloat = 0.5
    beta: NonNegativeFloat = 6.0

    def alignment(self, rows: TargetRows) -> Tensor:
        """[M]: score^α × IoU^β, scaled so that each face's largest equals its largest IoU."""
        ious = rows.iou().detach()
        scores = rows.matched.scores.detach().gather(1, rows.labels[:, None])[:, 0]
        metric = scores**self.alpha * ious**self.beta

        # Assigners list matches by face, so a face's rows are a run with one image and box.
        owners = torch.cat([rows.images[:, None], rows.boxes], 1)
        faces = (owners.diff(dim=0, prepend=owners[:1]) != 0).any(1).cumsum(0)
        top_metric, top_iou = (
            torch.zeros_like(values).scatter_reduce_(0, faces, values, "amax")[faces] for values in (metric, ious)
        )
        return metric / top_metric.clamp(min=1e-30) * top_iou


class AlignedFocal(Aligned):
    name = "aligned_focal"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        alignment = self.alignment(rows)
        logits, wanted = rows.predictions.class_logits, rows.per_class(alignment)
        losses = (cross_entropy(logits, wanted) * (logits.sigmoid() - wanted).square()).sum(-1)
        return (losses * rows.counted).sum() / shared_count(alignment.sum())

    def objection(self, head: HeadTraits) -> str | None:
        return "its score is objectness, which this term does not train" if head.quality == "objectness" else None


class AlignedIou(Aligned):
    name = "aligned_iou"
    kind: IouKind = "giou"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        return average.over_matches(1 - rows.iou(self.kind), self.alignment(rows))
