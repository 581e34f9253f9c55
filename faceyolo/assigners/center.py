"""DeFCN's hand-made one-to-one baseline: the cell that holds a face's centre, on the level that FCOS would choose."""

from faceyolo.assigners.candidates import Candidates
from faceyolo.assigners.fcos import RangedAssigner
from faceyolo.boxes import area
from faceyolo.structures import Matches, Predictions, Targets


class CenterAssigner(RangedAssigner):
    name = "center"

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.around(targets, predictions.priors, radius=0)
        # Measured from the face's centre, not from each cell's, so that exactly one level qualifies.
        largest_distances = targets.sizes.amax(-1, keepdim=True) / 2
        on_level = self.in_range(largest_distances, near, predictions.priors) & near.reachable(predictions.coder)
        positive = near.or_nearest(near.nearest(on_level))
        return near.matches(near.uncontested(positive, cost=area(targets.sizes)[:, None]))
