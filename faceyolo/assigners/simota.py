"""SimOTA (Ge et al., YOLOX, 2021): a face takes its k cheapest predictions, and k grows with their overlap."""

import torch
from pydantic import Field, NonNegativeFloat

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates
from faceyolo.boxes import paired_iou
from faceyolo.structures import Matches, Predictions, Targets

EPSILON = 1e-8


class SimOtaAssigner(Assigner):
    name = "simota"
    radius: float = Field(1.5, ge=0.5, le=8)
    """Of the centre prior, in strides: 2.5 in the paper and 1.5 in its authors' later code."""
    top_q: int = Field(10, ge=1)
    """How many of a face's best IoUs add up to its k."""
    iou_weight: NonNegativeFloat = 3.0

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        # The centre prior.
        near = Candidates.covering(targets, predictions.priors, self.radius)
        candidates = near.or_nearest(near.central(self.radius) & near.reachable(predictions.coder))

        # The pair-wise cost: cross-entropy over all classes, and the IoU's logarithm.
        predicted = near.predicted(predictions)
        ious = paired_iou(predicted.boxes, targets.boxes[:, None]) * candidates
        scores = predicted.scores if predicted.quality_logits is None else predicted.scores.sqrt()
        as_present, as_absent = -(scores + EPSILON).log(), -(1 - scores + EPSILON).log()
        class_cost = as_absent.sum(-1) + near.of_own_class(as_present - as_absent)
        cost = (class_cost - self.iou_weight * (ious + EPSILON).log()).where(candidates, torch.inf)

        # Dynamic k estimation.
        most = min(self.top_q, cost.shape[1])
        k = ious.topk(most).values.sum(1, keepdim=True).floor().clamp(min=1)
        cheapest = cost.topk(most, largest=False).indices
        positive = torch.zeros_like(candidates).scatter_(1, cheapest, torch.arange(most, device=k.device) < k)

        return near.matches(near.uncontested(positive & candidates, cost))
