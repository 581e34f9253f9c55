"""YOLOv3's rule: the one anchor most like the face, in its centre's cell. YOLOv4 adds the other good anchors."""

import torch
from pydantic import Field
from torch import Tensor

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates
from faceyolo.assigners.overlapping import overlapping
from faceyolo.boxes import area
from faceyolo.structures import Matches, Predictions, Targets


class Yolov3Assigner(Assigner):
    name = "yolov3"
    ignore_iou: float = Field(0.5, ge=0.1, le=1)
    """Other predictions that overlap a face by more than this are not taught that they are background."""
    shape_iou: float = Field(1.0, gt=0, le=1)
    """Also take every anchor whose shape has an IoU over this with the face. YOLOv4 has 0.213."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.around(targets, predictions.priors, radius=0)
        sizes, anchors = targets.sizes[:, None], near.priors.sizes
        shared = area(sizes.minimum(anchors))
        likeness = shared / (area(sizes) + area(anchors) - shared)
        chosen = (likeness > self.shape_iou).scatter_(1, likeness.argmax(1, keepdim=True), True)
        matches = near.matches(chosen & _has_last_box(near, chosen, len(predictions.box_codes)))
        return Matches(matches.faces, matches.priors, overlapping(predictions, targets, self.ignore_iou))


def _has_last_box(near: Candidates, chosen: Tensor, batch: int) -> Tensor:
    """[F, N]. The last face to claim a prior keeps it, as in Darknet, along with any other label on the same box."""
    targets = near.targets
    slots = targets.images[:, None] * near.prior_count + near.indices
    claims = torch.arange(len(targets), device=slots.device)[:, None] * chosen
    last = slots.new_zeros(batch * near.prior_count).scatter_reduce_(0, slots.flatten(), claims.flatten(), "amax")
    return (targets.boxes[last[slots]] == targets.boxes[:, None]).all(-1)
