"""DETR's rule: the one-to-one pairs of faces and predictions that cost least in all."""

import logging
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from faceyolo.assigners.base import Assigner
from faceyolo.assigners.candidates import Candidates
from faceyolo.assigners.poto import bipartite_matching
from faceyolo.boxes import paired_iou
from faceyolo.structures import HeadTraits, Matches, Predictions, Targets

log = logging.getLogger(__name__)


class HungarianAssigner(Assigner):
    name = "hungarian"
    class_cost: NonNegativeFloat = 1.0
    l1_cost: NonNegativeFloat = 5.0
    giou_cost: NonNegativeFloat = 2.0
    largest: float | None = Field(None, ge=4)
    """On a grid, the largest face for a level, in its strides."""
    _reported_crowd: bool = False

    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        if not predictions.priors.levels:
            queries = torch.arange(len(predictions.priors), device=targets.boxes.device)
            return self._match_queries(self.cost(predictions, targets, queries), targets.images)

        # A grid has thousands of priors, so a face bids only for the 3 × 3 cells around it on each level.
        near = Candidates.around(targets, predictions.priors, radius=1)
        near = replace(near, exists=near.reachable(predictions.coder) & near.coarse_enough(self.largest))
        dearest = 1 + self.class_cost + 4 * self.l1_cost + self.giou_cost
        return bipartite_matching(near, (-self.cost(predictions, targets, near.indices) / dearest).clamp(min=-1))

    def cost(self, predictions: Predictions, targets: Targets, priors: Tensor) -> Tensor:
        """[F, N] for the priors [F, N] or [N] of each face's image."""
        images, wanted = targets.images[:, None], targets.boxes[:, None]
        boxes = predictions.boxes[images, priors]
        return (
            self.l1_cost * relative_l1(boxes, wanted, predictions.image_size)
            - self.giou_cost * paired_iou(boxes, wanted, "giou")
            - self.class_cost * predictions.scores[images, priors, targets.labels[:, None]]
        )

    def _match_queries(self, cost: Tensor, images: Tensor) -> Matches:
        # A diverged network must get as far as the trainer's check of the loss.
        table = torch.cat([images[:, None], cost.nan_to_num(0, 0, 0)], 1).cpu().numpy()
        pairs = []
        for faces in np.split(np.arange(len(table)), np.flatnonzero(np.diff(table[:, 0])) + 1):
            rows, queries = linear_sum_assignment(table[faces, 1:])
            pairs.append(np.stack([faces[rows], queries]))
            if len(rows) < len(faces) and not self._reported_crowd:
                self._reported_crowd = True
                log.warning(
                    f"An image has {len(faces):,} faces, but the model has only {len(rows):,} queries. Such images "
                    "train on the faces that match best; `unmatched/all` in results.csv is the share left out"
                )
        return Matches(*torch.as_tensor(np.concatenate(pairs, 1), dtype=torch.int64, device=cost.device))

    def objection(self, head: HeadTraits) -> str | None:
        return None


def relative_l1(first: Tensor, second: Tensor, image_size: tuple[int, int]) -> Tensor:
    """The L1 distance between the centres and sizes of xyxy boxes, in shares of the picture."""
    low, high = (first - second).chunk(2, -1)
    x, y = ((low + high).abs() / 2 + (high - low).abs()).unbind(-1)
    return x / image_size[1] + y / image_size[0]
