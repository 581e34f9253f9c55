"""TOOD's task-aligned terms: a positive's score target and box weight follow its rank among its face's positives."""

from pydantic import NonNegativeFloat
from torch import Tensor

from faceyolo.boxes import IouKind
from faceyolo.losses.averages import Average, shared_count
from faceyolo.losses.scores import cross_entropy
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import DenseClassTerm, Term


class Aligned(Term):
    alpha: NonNegativeFloat = 0.5
    beta: NonNegativeFloat = 6.0

    def alignment(self, rows: TargetRows) -> Tensor:
        """[M]: score^α × IoU^β, scaled so that each face's largest equals its largest IoU."""
        ious = rows.iou().detach()
        scores = rows.matched.scores.detach().gather(1, rows.labels[:, None])[:, 0]
        metric = scores**self.alpha * ious**self.beta
        return metric / rows.best_of_face(metric).clamp(min=1e-30) * rows.best_of_face(ious)


class AlignedFocal(Aligned, DenseClassTerm):
    name = "aligned_focal"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        alignment = self.alignment(rows)
        logits, wanted = rows.predictions.class_logits, rows.per_class(alignment)
        losses = (cross_entropy(logits, wanted) * (logits.sigmoid() - wanted).square()).sum(-1)
        return (losses * rows.counted).sum() / shared_count(alignment.sum())


class AlignedIou(Aligned):
    name = "aligned_iou"
    kind: IouKind = "giou"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        return average.over_matches(1 - rows.iou(self.kind), self.alignment(rows))
