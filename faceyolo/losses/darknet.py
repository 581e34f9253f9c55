"""The terms of YOLOv1, YOLOv2 and YOLOv3, as functions whose gradients are the ones that Darknet writes by hand."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional

from faceyolo.boxes import area
from faceyolo.losses.averages import Average
from faceyolo.losses.scores import cross_entropy
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import MatchedClassTerm, Term
from faceyolo.structures import HeadTraits


class RootBox(Term):
    """YOLOv1: squared errors of the place in the cell and of the roots of width and height."""

    name = "root_box"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        offsets, sizes = _offsets_and_sizes(rows)
        wanted = torch.cat([offsets, (sizes / rows.predictions.image_size[0]).sqrt()], -1)
        return average.over_matches((rows.matched.box_codes - wanted).square().sum(-1))

    def objection(self, head: HeadTraits) -> str | None:
        return None if head.name == "Yolov1Head" else "the head does not predict roots of sizes; use `iou`"


class AnchorBox(Term):
    """YOLOv2 and YOLOv3: half the squared errors of σ(t) and of log sizes. Small boxes weigh up to double."""

    name = "anchor_box"
    logistic_centers: bool = False
    """YOLOv3 leaves the sigmoid's slope out of the centre's gradient, which makes that part a cross-entropy."""

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        offsets, sizes = _offsets_and_sizes(rows)
        center_codes, size_codes = rows.matched.box_codes.chunk(2, -1)
        if self.logistic_centers:
            centers = cross_entropy(center_codes, offsets.clamp(0, 1))
        else:
            centers = (center_codes.sigmoid() - offsets).square() / 2
        losses = centers + (size_codes - (sizes / rows.matched.priors.sizes).log()).square() / 2
        height, width = rows.predictions.image_size
        return average.over_matches(losses.sum(-1) * (2 - area(sizes) / (height * width)))

    def objection(self, head: HeadTraits) -> str | None:
        return None if head.name in ("Yolov2Head", "Yolov3Head") else "the head decodes boxes another way; use `iou`"


class SquaredConfidence(Term):
    """YOLOv1 and YOLOv2: the squared error against the IoU on matched priors, and against 0 on the others."""

    name = "squared_confidence"
    object_weight: NonNegativeFloat = 1.0
    empty_weight: NonNegativeFloat = 1.0
    linear: bool = False
    """YOLOv1's confidence has no sigmoid."""

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        outputs = rows.predictions.quality_logits
        assert outputs is not None
        errors = (outputs if self.linear else outputs.sigmoid()) - rows.per_prior(rows.iou())
        weights = self.empty_weight + (self.object_weight - self.empty_weight) * rows.per_prior(rows.ones)
        return average.over_priors(weights * errors.square())

    def objection(self, head: HeadTraits) -> str | None:
        if head.quality not in ("confidence", "objectness"):
            return "the head has no objectness output"
        linear = head.quality == "confidence"
        return None if linear == self.linear else f"the head's confidence needs `linear: {str(linear).lower()}`"


class MatchedClasses(MatchedClassTerm):
    """With one class there is nothing to learn."""

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        outputs = rows.matched.class_logits
        return average.over_matches(self.per_match(outputs, rows)) if outputs.shape[-1] > 1 else outputs.new_zeros(())

    def per_match(self, outputs: Tensor, rows: TargetRows) -> Tensor:
        raise NotImplementedError


class SquaredClass(MatchedClasses):
    """YOLOv1: squared errors of linear outputs."""

    name = "squared_class"

    def per_match(self, outputs: Tensor, rows: TargetRows) -> Tensor:
        return (outputs - _all_labels(rows)).square().sum(-1)

    def objection(self, head: HeadTraits) -> str | None:
        return None if head.quality == "confidence" else "the head's class outputs are logits; use `class_bce`"


class SoftmaxClass(MatchedClasses):
    """YOLOv2: cross-entropy."""

    name = "softmax_class"

    def per_match(self, outputs: Tensor, rows: TargetRows) -> Tensor:
        return functional.cross_entropy(outputs, rows.labels, reduction="none")

    def objection(self, head: HeadTraits) -> str | None:
        return None if head.name == "Yolov2Head" else "the head does not score classes by a softmax; use `class_bce`"


class MultiLabelClass(MatchedClasses):
    """YOLOv3: independent logistic classes. A box that is labelled with several learns them all."""

    name = "multi_label_class"

    def per_match(self, outputs: Tensor, rows: TargetRows) -> Tensor:
        return cross_entropy(outputs, _all_labels(rows)).sum(-1)


def _offsets_and_sizes(rows: TargetRows) -> tuple[Tensor, Tensor]:
    """Each face's centre in cells from its prior's corner, and its size in pixels."""
    (low, high), priors = rows.boxes.chunk(2, -1), rows.matched.priors
    return ((low + high) / 2 - priors.centers) / priors.strides + 0.5, high - low


def _all_labels(rows: TargetRows) -> Tensor:
    """[M, C]: 1 for the class of every face that shares the row's prior."""
    return rows.per_class(rows.ones)[rows.images, rows.priors]
