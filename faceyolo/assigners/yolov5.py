"""YOLOv5's rule: every anchor of about the face's shape, in three cells, on every level."""

from pydantic import Field

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates
from faceyolo.structures import HeadTraits, Matches, Predictions, Targets


class Yolov5Assigner(Assigner):
    name = "yolov5"
    from_recipe = ("anchor_t",)
    anchor_t: float = Field(4.0, gt=1)
    """A face fits an anchor when their widths and heights differ by less than this factor."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.around(targets, predictions.priors, radius=1)
        ratios = targets.sizes[:, None] / near.priors.sizes
        fits = ratios.maximum(1 / ratios).amax(-1) < self.anchor_t

        # The centre's cell, and along each axis the neighbour on the side that the centre leans to.
        in_cross = near.steps.abs().sum(-1) <= 1
        leans_there = (near.offsets.abs() < near.priors.strides).all(-1)
        return near.matches(fits & in_cross & leans_there)

    def objection(self, head: HeadTraits) -> str | None:
        if self.anchor_t > head.size_reach:
            return f"anchor_t is {self.anchor_t:g}, but the head's boxes cannot exceed {head.size_reach:g} anchors"
        if head.center_reach < 1:
            return "it uses neighbouring cells, but the head's centres cannot leave their own cell"
        return super().objection(head)
