"""YOLOv2's rule: the one anchor most like the face, in its centre's cell."""

import torch
from pydantic import Field
from torch import Tensor

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates
from faceyolo.assigners.overlapping import overlapping
from faceyolo.boxes import area
from faceyolo.structures import Matches, Predictions, Targets


class Yolov2Assigner(Assigner):
    name = "yolov2"
    ignore_iou: float = Field(0.6, ge=0.1, le=1)
    """Other predictions that overlap a face by more than this are not taught that they are background."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.around(targets, predictions.priors, radius=0)
        sizes, anchors = targets.sizes[:, None], near.priors.sizes
        shared = area(sizes.minimum(anchors))
        chosen = self.choose(shared / (area(sizes) + area(anchors) - shared))
        matches = near.matches(chosen & _has_last_box(near, chosen, len(predictions.box_codes)))
        return Matches(matches.faces, matches.priors, overlapping(predictions, targets, self.ignore_iou))

    def choose(self, shape_ious: Tensor) -> Tensor:
        """[F, N]: the anchors that each face claims."""
        return torch.zeros_like(shape_ious, dtype=torch.bool).scatter_(1, shape_ious.argmax(1, keepdim=True), True)


def _has_last_box(near: Candidates, chosen: Tensor, batch: int) -> Tensor:
    """[F, N]. The last face to claim a prior keeps it, as in Darknet, along with any other label on the same box."""
    targets = near.targets
    slots = targets.images[:, None] * near.prior_count + near.indices
    claims = torch.arange(len(targets), device=slots.device)[:, None] * chosen
    last = slots.new_zeros(batch * near.prior_count).scatter_reduce_(0, slots.flatten(), claims.flatten(), "amax")
    return (targets.boxes[last[slots]] == targets.boxes[:, None]).all(-1)
