"""FCOS's centre-ness: a score for how central a point is in its box, and the box loss that it weighs."""

from torch import Tensor

from faceyolo.boxes import IouKind, area
from faceyolo.losses.averages import Average
from faceyolo.losses.scores import cross_entropy
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import Term
from faceyolo.structures import HeadTraits


class Centerness(Term):
    name = "centerness"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        assert rows.matched.quality_logits is not None
        return average.over_matches(cross_entropy(rows.matched.quality_logits, centerness(rows)))

    def objection(self, head: HeadTraits) -> str | None:
        return None if head.quality == "centerness" else "the head has no centre-ness output"


class CenteredIou(Term):
    name = "centered_iou"
    kind: IouKind = "giou"

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        return average.over_matches(1 - rows.iou(self.kind), centerness(rows))

    def objection(self, head: HeadTraits) -> str | None:
        return None if head.levels else "it weighs the cells of a grid, and the head has none"


def centerness(rows: TargetRows) -> Tensor:
    """[M]: √(min(l, r) / max(l, r) × min(t, b) / max(t, b)).

    A box counts as at least two strides across, or a face that holds no cell's centre could only learn a score of 0.
    """
    priors, (low, high) = rows.matched.priors, rows.boxes.chunk(2, -1)
    half_sizes, offsets = ((high - low) / 2).maximum(priors.strides), ((low + high) / 2 - priors.centers).abs()
    return area((half_sizes - offsets).clamp(min=0) / (half_sizes + offsets)).sqrt()
