"""Adaptive training sample selection (Zhang et al., 2020): each face sets its own IoU threshold."""

import math

from pydantic import Field, PositiveFloat

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates, outstanding
from faceyolo.boxes import from_center, paired_iou
from faceyolo.structures import Matches, Predictions, Targets


class AtssAssigner(Assigner):
    name = "atss"
    top_k: int = Field(9, ge=1, le=64)
    """Candidate cells a level."""
    prior_size: PositiveFloat | None = None
    """Priors are squares of this many strides, 8 in the paper. Without it they have the head's own sizes."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.around(targets, predictions.priors, radius=math.isqrt(self.top_k - 1))

        # On each level, the k priors whose centres are closest to the face's.
        count = self.top_k * predictions.priors.levels[0].anchors
        candidates = near.best_of_each_level(-near.offsets.norm(dim=-1), count, near.exists)

        # Their IoUs' mean plus standard deviation is the threshold.
        sizes = self.prior_size * near.priors.strides if self.prior_size else near.priors.sizes
        ious = paired_iou(from_center(near.priors.centers, sizes), targets.boxes[:, None])
        above_threshold = outstanding(ious, candidates)

        # A positive's centre lies in the box, and a contested one goes to the face of highest IoU.
        positive = near.or_nearest(above_threshold & near.inside & near.reachable(predictions.coder))
        return near.matches(near.uncontested(positive, cost=-ious))
