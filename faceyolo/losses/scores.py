"""Terms for whether there is a face, and of which class."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from faceyolo.boxes import IouKind
from faceyolo.losses.averages import Average
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import DenseClassTerm, MatchedClassTerm, ObjectnessTerm

UNIT_WEIGHT_SIDE = 16  # pixels
RELATIVE_SIDES = (0.6, 4.0)


class Objectness(ObjectnessTerm):
    """Cross-entropy on every prior, against the overlap that its box achieves."""

    name = "objectness"
    from_recipe = ("obj_pw", "fl_gamma")
    kind: IouKind = "ciou"
    obj_pw: PositiveFloat = 1.0
    fl_gamma: NonNegativeFloat = 0.0

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        assert rows.predictions.quality_logits is not None
        wanted = rows.per_prior(rows.iou(self.kind).clamp(min=0))
        return average.over_priors(cross_entropy(rows.predictions.quality_logits, wanted, self.obj_pw, self.fl_gamma))


class BinaryObjectness(ObjectnessTerm):
    """YOLOv3 and YOLOX: cross-entropy against 1 on matched priors, whatever their overlap, and 0 on the others."""

    name = "binary_objectness"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        assert rows.predictions.quality_logits is not None
        return average.over_priors(cross_entropy(rows.predictions.quality_logits, rows.per_prior(rows.ones)))


class ClassBce(MatchedClassTerm):
    """Independent logistic classes, on matched priors only. With one class there is nothing to learn."""

    name = "class_bce"
    from_recipe = ("cls_pw", "fl_gamma")
    reference_classes: PositiveInt | None = None
    """If given, the gain holds for this many classes and follows their number."""
    cls_pw: PositiveFloat = 1.0
    fl_gamma: NonNegativeFloat = 0.0

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        logits = rows.matched.class_logits
        classes = logits.shape[-1]
        if classes == 1:
            return logits[:0].sum()  # a zero that can be differentiated
        wanted = torch.zeros_like(logits).scatter_(1, rows.labels[:, None], 1.0)
        losses = cross_entropy(logits, wanted, self.cls_pw, self.fl_gamma).mean(-1)
        return average.over_matches(losses) * classes / (self.reference_classes or classes)


class QualityFocal(DenseClassTerm):
    """Li et al.'s quality focal loss: the class score learns the IoU, and priors that are nearly right weigh little."""

    name = "quality_focal"
    beta: NonNegativeFloat = 2.0
    """How strongly; 0 leaves plain cross-entropy."""
    size_power: NonNegativeFloat = 0.0
    """Positives weigh their face's longer side to this power, so that crowds of tiny faces do not outvote the rest."""

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        logits, wanted = rows.predictions.class_logits, rows.per_class(rows.iou())
        losses = cross_entropy(logits, wanted)
        if self.beta:
            losses = losses * (logits.sigmoid() - wanted).abs().clamp(min=1e-12) ** self.beta
        if self.size_power:
            sides = (rows.boxes[:, 2:] - rows.boxes[:, :2]).amax(1)
            weights = rows.per_class((sides / UNIT_WEIGHT_SIDE).clamp(*RELATIVE_SIDES) ** self.size_power)
            losses = losses * torch.where(weights > 0, weights, 1)
        return average.over_priors(losses.sum(-1))


def cross_entropy(logits: Tensor, wanted: Tensor, positive_weight: float = 1, focal_gamma: float = 0) -> Tensor:
    """Binary cross-entropy, element by element; with a gamma, RetinaNet's focal loss at alpha 0.25."""
    weight = None if positive_weight == 1 else logits.new_full((), positive_weight)
    losses = binary_cross_entropy_with_logits(logits, wanted, pos_weight=weight, reduction="none")
    if not focal_gamma:
        return losses
    error = torch.lerp(logits.sigmoid(), (-logits).sigmoid(), wanted)
    return losses * (0.75 - 0.5 * wanted) * error.clamp(min=1e-12) ** focal_gamma
