"""The focal loss, and DeFCN's way of training a score that its filter multiplies."""

from dataclasses import replace

import torch
from pydantic import PositiveFloat
from torch import Tensor

from faceyolo.losses.averages import Average
from faceyolo.losses.scores import QualityFocal, cross_entropy
from faceyolo.losses.targets import TargetRows
from faceyolo.losses.term import DenseClassTerm, Term
from faceyolo.structures import HeadTraits


class Focal(DenseClassTerm):
    """RetinaNet's loss on every prior's class outputs: 1 for a matched face's class, and 0 for the rest."""

    name = "focal"
    gamma: PositiveFloat = 2.0

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        wanted = rows.per_class(rows.ones)
        return average.over_priors(cross_entropy(rows.predictions.class_logits, wanted, focal_gamma=self.gamma).sum(-1))


class Filtered(Term):
    """Placed before a term's class, gives that term the product of class score and filter as the class score."""

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        predictions = rows.predictions
        assert predictions.quality_logits is not None
        # The logit of σ(a) σ(b) is −log(exp(−a) + exp(−b) + exp(−a − b)).
        a, b = predictions.class_logits, predictions.quality_logits[..., None]
        logits = -torch.logaddexp(torch.logaddexp(-a, -b), -a - b)
        return super().__call__(replace(rows, predictions=replace(predictions, class_logits=logits)), average)

    def objection(self, head: HeadTraits) -> str | None:
        return None if head.quality == "filter" else "the head has no 3D max filter"


class FilteredFocal(Filtered, Focal):
    name = "filtered_focal"


class FilteredQualityFocal(Filtered, QualityFocal):
    name = "filtered_quality_focal"
