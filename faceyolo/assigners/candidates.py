"""The priors around each face's centre: a geometric filter that keeps assigners linear in faces."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from faceyolo.structures import Level, Matches, Priors, Targets


@dataclass(frozen=True)
class Candidates:
    """N priors for each of F faces: on every level and anchor, a square of cells around the centre's.

    Columns run by level, anchor, row and column, as priors do.
    """

    targets: Targets
    indices: Tensor  # [F, N] into the flat priors
    priors: Priors  # indexed to [F, N]
    exists: Tensor  # [F, N] False where the square sticks out of the grid
    levels: Tensor  # [N]
    steps: Tensor  # [N, 2] cells from the centre's cell, x and y
    prior_count: int

    @classmethod
    def around(cls, targets: Targets, priors: Priors, radius: int) -> "Candidates":
        table = _column_table(priors.levels, radius, priors.centers.device)
        levels, starts, strides, grids, steps = table[:, 0], table[:, 1], table[:, 2:3], table[:, 3:5], table[:, 5:]
        home = (targets.centers[:, None] / strides).long().minimum(grids - 1)
        wanted = home + steps
        cells = wanted.clamp(min=0).minimum(grids - 1)
        indices = starts + cells[..., 1] * grids[:, 0] + cells[..., 0]
        return cls(targets, indices, priors[indices], (cells == wanted).all(-1), levels, steps, len(priors))

    @cached_property
    def offsets(self) -> Tensor:
        """[F, N, 2] pixels from the prior's centre to the face's."""
        return self.targets.centers[:, None] - self.priors.centers

    def matches(self, chosen: Tensor) -> Matches:
        """All pairs marked in `chosen` [F, N]. This is the one place where a GPU must report to the host."""
        faces, columns = (chosen & self.exists).nonzero(as_tuple=True)
        return Matches(faces, self.indices[faces, columns])

    def uncontested(self, chosen: Tensor, cost: Tensor) -> Tensor:
        """`chosen` [F, N] with each prior left to the one face that costs least there; the earlier face wins a tie."""
        faces, columns = (chosen & self.exists).nonzero(as_tuple=True)
        slots = self.targets.images[faces] * self.prior_count + self.indices[faces, columns]
        by_cost = cost.expand_as(chosen)[faces, columns].argsort(stable=True)
        slots, by_slot = slots[by_cost].sort(stable=True)
        first_of_slot = slots.diff(prepend=slots.new_full((1,), -1)) != 0
        order = by_cost[by_slot]
        return torch.zeros_like(chosen).index_put_((faces[order], columns[order]), first_of_slot)


@lru_cache(maxsize=64)
def _column_table(levels: tuple[Level, ...], radius: int, device: torch.device) -> Tensor:
    """[N, 7]: level, first prior of the anchor's grid, stride, columns, rows, x step, y step."""
    steps = range(-radius, radius + 1)
    rows = [
        (number, level.start + anchor * level.rows * level.columns, level.stride, level.columns, level.rows, x, y)
        for number, level in enumerate(levels)
        for anchor in range(level.anchors)
        for y in steps
        for x in steps
    ]
    return torch.tensor(rows, device=device)
