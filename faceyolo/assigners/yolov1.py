"""YOLOv1's rule: a cell answers for one face, through whichever of its boxes fits that face best."""

import torch

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates
from faceyolo.boxes import paired_iou
from faceyolo.structures import HeadTraits, Matches, Predictions, Targets


class Yolov1Assigner(Assigner):
    name = "yolov1"

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        cell = Candidates.around(targets, predictions.priors, radius=0)
        boxes, wanted = predictions.boxes[targets.images[:, None], cell.indices], targets.boxes[:, None]
        first_in_cell = cell.uncontested(cell.exists, cost=boxes.new_zeros(()))

        # When no box touches the face, Darknet takes the one nearest in centre and size.
        low, high = (boxes - wanted).chunk(2, -1)
        distance = torch.cat([(low + high) / 2, high - low], -1).norm(dim=-1)
        iou = paired_iou(boxes, wanted)
        best = torch.where(iou > 0, iou, -distance).argmax(1, keepdim=True)
        return cell.matches(first_in_cell & torch.zeros_like(first_in_cell).scatter_(1, best, True))

    def objection(self, head: HeadTraits) -> str | None:
        if head.levels > 1:
            return f"it has no way to choose among levels, and the head has {head.levels}"
        return super().objection(head)
