"""DeFCN's two rules (Wang et al., 2021): prediction-aware one-to-one assignment, and its one-to-many auxiliary."""

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from torch import Tensor

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates, outstanding
from faceyolo.boxes import paired_iou
from faceyolo.structures import Matches, Predictions, Targets

COST_STEPS = 100_000  # whole-number costs keep rounding errors from stalling the solver
UNMATCHED_QUALITY = -3


class QualityAssigner(Assigner):
    alpha: float = Field(0.8, ge=0, le=1)
    """The weight of overlap, against score, in a prediction's quality."""
    largest: float | None = Field(None, ge=4)
    """The largest face for a level, in its strides. The authors set no limit."""

    def quality(self, near: Candidates, scores: Tensor, boxes: Tensor) -> Tensor:
        ious = paired_iou(boxes, near.targets.boxes[:, None])
        return near.of_own_class(scores) ** (1 - self.alpha) * ious**self.alpha


class PotoAssigner(QualityAssigner):
    name = "poto"
    radius: float = Field(1.5, ge=0.5, le=8)
    """Of centre sampling, in strides."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.covering(targets, predictions.priors, self.radius)
        spatial_prior = (near.inside & near.central(self.radius) & near.reachable(predictions.coder)) | near.nearest()
        spatial_prior &= near.coarse_enough(self.largest)
        predicted = near.predicted(predictions)
        quality = self.quality(near, predicted.scores, predicted.boxes)

        # A face whose candidates all go to others takes the closest free cell.
        last_resort = -1 - (near.offsets.norm(dim=-1) / max(predictions.image_size)).clamp(max=1)
        return bipartite_matching(near, quality.where(spatial_prior, last_resort))


class AuxiliaryAssigner(QualityAssigner):
    """ATSS, with the unfiltered predictions' quality in place of distance and IoU."""

    name = "quality_atss"
    top_k: int = Field(9, ge=1, le=64)
    radius: float = Field(2.5, ge=0.5, le=8)
    """How many strides from a face's centre to look. The authors look at the whole level."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        near = Candidates.covering(targets, predictions.priors, self.radius)
        predicted = near.predicted(predictions)
        quality = self.quality(near, predicted.class_logits.sigmoid(), predicted.boxes)

        allowed = near.coarse_enough(self.largest) & near.central(self.radius)
        candidates = near.best_of_each_level(quality, self.top_k, allowed)
        positive = outstanding(quality, candidates) & near.inside & near.reachable(predictions.coder)
        return near.matches(near.uncontested(near.or_nearest(positive), cost=-quality))


def bipartite_matching(near: Candidates, quality: Tensor) -> Matches:
    """The one-to-one pairs of greatest total quality: one sparse problem for the batch, solved on the host."""
    slots = (near.targets.images[:, None] * near.prior_count + near.indices).where(near.exists, -1)
    costs = ((2 - quality.nan_to_num(0, 0, 0)) * COST_STEPS).round().long()
    all_slots, all_costs = torch.stack([slots, costs]).cpu().numpy()

    # Each face also has a column of its own that stands for no match, so that there is always a solution.
    faces, real = np.arange(len(all_slots)), all_slots >= 0
    used_slots, columns = np.unique(all_slots[real], return_inverse=True)
    weights = np.append(all_costs[real], np.full(len(faces), (2.0 - UNMATCHED_QUALITY) * COST_STEPS))
    edges = np.append(real.nonzero()[0], faces), np.append(columns, len(used_slots) + faces)
    graph = csr_matrix((weights, edges), shape=(len(faces), len(used_slots) + len(faces)))

    faces, columns = min_weight_full_bipartite_matching(graph)
    matched = columns < len(used_slots)
    pairs = np.stack([faces[matched], used_slots[columns[matched]] % near.prior_count])
    return Matches(*torch.as_tensor(pairs, dtype=torch.int64, device=quality.device))
