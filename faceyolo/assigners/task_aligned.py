"""Task-aligned assignment (Feng et al., TOOD, 2021; YOLOv8): the predictions best at both score and overlap."""

from pydantic import Field, NonNegativeFloat

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates, best
from faceyolo.boxes import paired_iou
from faceyolo.structures import Matches, Predictions, Targets


class TaskAlignedAssigner(Assigner):
    """The defaults are YOLOv8's; TOOD has a `top_k` of 13 and an `alpha` of 1."""

    name = "task_aligned"
    top_k: int = Field(10, ge=1)
    alpha: NonNegativeFloat = 0.5
    beta: NonNegativeFloat = 6.0
    radius: float = Field(2.5, ge=0.5, le=8)
    """How many strides from a face's centre to look. The authors look at the whole box."""
    largest: float | None = Field(None, ge=4)
    """The largest face for a level, in its strides. The authors set no limit."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.covering(targets, predictions.priors, self.radius)
        candidates = (near.inside & near.central(self.radius) & near.reachable(predictions.coder)) | near.nearest()
        candidates = near.or_nearest(candidates & near.coarse_enough(self.largest))

        # The anchor alignment metric, t = s^α × u^β.
        predicted = near.predicted(predictions)
        ious = paired_iou(predicted.boxes, targets.boxes[:, None])
        alignment = near.of_own_class(predicted.scores) ** self.alpha * ious**self.beta

        return near.matches(near.uncontested(best(alignment, self.top_k, candidates), cost=-ious))
