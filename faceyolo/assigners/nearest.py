"""The faceyolo models' rule: the cells nearest a face's centre, on the levels that suit its size."""

from pydantic import Field

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates
from faceyolo.boxes import area
from faceyolo.structures import HeadTraits, Matches, Predictions, Targets

MIN_RADIUS, MAX_RADIUS = 0.9, 1.5  # strides; a face's own cell is at most 0.71 away, so it always qualifies


class NearestAssigner(Assigner):
    name = "nearest"
    smallest: float = Field(1.6, gt=0)
    """A level takes faces from this many of its strides, ..."""
    overlap: float = Field(2.0, ge=1)
    """... up to this many times the size at which the next level starts."""
    radius: float = Field(0.4, gt=0)
    """In face sizes."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.around(targets, predictions.priors, radius=1)
        sizes = area(targets.sizes).sqrt()[:, None]
        strides = near.priors.strides[..., 0]

        per_level = len(near.levels) // len(predictions.priors.levels)
        starts = self.smallest * strides
        next_starts = starts.roll(-per_level, 1)
        large_enough = (sizes >= starts) | (near.levels == 0)
        small_enough = (sizes < self.overlap * next_starts) | (near.levels == len(predictions.priors.levels) - 1)

        distances = near.offsets.norm(dim=-1)
        close = distances / strides < (self.radius * sizes / strides).clamp(MIN_RADIUS, MAX_RADIUS)
        return near.matches(near.uncontested(large_enough & small_enough & close, cost=distances))

    def objection(self, head: HeadTraits) -> str | None:
        if head.center_reach < MAX_RADIUS:
            return f"it uses cells {MAX_RADIUS} strides from a face's centre; the head reaches {head.center_reach:g}"
        return super().objection(head)
