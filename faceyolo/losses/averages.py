"""Two ways to turn losses per match or per prior into one number."""

import torch
from torch import Tensor
from torch import distributed as dist

from faceyolo.losses.targets import TargetRows

LEVEL_WEIGHTS = (4.0, 1.0, 0.4, 0.1)


class Average:
    """Divide sums by the number of matches, as FCOS and its successors do."""

    def __init__(self, rows: TargetRows) -> None:
        self.rows = rows

    def over_matches(self, losses: Tensor, weights: Tensor | None = None) -> Tensor:
        """The mean of `losses` [M], weighted by `weights` [M]."""
        weights = torch.ones_like(losses) if weights is None else weights
        return (losses * weights).sum() / shared_count(weights.sum())

    def over_priors(self, losses: Tensor) -> Tensor:
        """One number from `losses` [B, P], without the ignored priors."""
        return (losses * self.rows.counted).sum() / shared_count(losses.new_full((), len(self.rows.priors)))

    @property
    def step_scale(self) -> int:
        """What the sum of the terms is multiplied by before the backward pass."""
        return 1


class LevelAverage(Average):
    """YOLOv5's way: a mean for each level, summed over L levels, times 3 / L, times the batch size."""

    def over_matches(self, losses: Tensor, weights: Tensor | None = None) -> Tensor:
        weights = torch.ones_like(losses) if weights is None else weights
        levels, priors = self.rows.predictions.priors.levels, self.rows.priors
        on_level = torch.stack([(priors >= level.start) & (priors < level.span.stop) for level in levels]) * weights
        return 3 * ((on_level * losses).sum(1) / shared_count(on_level.sum(1))).mean()

    def over_priors(self, losses: Tensor) -> Tensor:
        levels = self.rows.predictions.priors.levels
        parts = (losses * self.rows.counted).split([level.span.stop - level.start for level in levels], 1)
        means = [part.mean() * LEVEL_WEIGHTS[min(number, 3)] for number, part in enumerate(parts)]
        return 3 * torch.stack(means).mean() * (1.4 if len(levels) >= 4 else 1)

    @property
    def step_scale(self) -> int:
        return len(self.rows.counted) * _world_size()


def shared_count(count: Tensor) -> Tensor:
    """A divisor of at least 1 over all ranks. Shared out equally, since DDP then averages the ranks' gradients."""
    count = count.detach().clone()
    if _world_size() > 1:
        dist.all_reduce(count)
    return count.clamp(min=1) / _world_size()


def _world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1
