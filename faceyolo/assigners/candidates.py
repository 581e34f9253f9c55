"""The priors around each face's centre: a geometric filter that keeps assigners linear in faces."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from faceyolo.boxes import area
from faceyolo.structures import Coder, Level, Matches, Predictions, Priors, Targets

HUGE_CODE = 1e4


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
    level_count: int

    @classmethod
    def around(cls, targets: Targets, priors: Priors, radius: int) -> "Candidates":
        table = _column_table(priors.levels, radius, priors.centers.device)
        levels, starts, strides, grids, steps = table[:, 0], table[:, 1], table[:, 2:3], table[:, 3:5], table[:, 5:]
        home = (targets.centers[:, None] / strides).long().minimum(grids - 1)
        wanted = home + steps
        cells = wanted.clamp(min=0).minimum(grids - 1)
        indices = starts + cells[..., 1] * grids[:, 0] + cells[..., 0]
        exists = (cells == wanted).all(-1)
        return cls(targets, indices, priors[indices], exists, levels, steps, len(priors), len(priors.levels))

    @classmethod
    def covering(cls, targets: Targets, priors: Priors, strides: float) -> "Candidates":
        """The smallest squares that hold every prior less than `strides` from a face's centre along both axes."""
        return cls.around(targets, priors, math.ceil(strides - 0.5))

    @cached_property
    def offsets(self) -> Tensor:
        """[F, N, 2] pixels from the prior's centre to the face's."""
        return self.targets.centers[:, None] - self.priors.centers

    @cached_property
    def inside(self) -> Tensor:
        """[F, N] whether the prior's centre lies in the face's box."""
        return (self.offsets.abs() < self.targets.sizes[:, None] / 2).all(-1)

    def central(self, strides: float) -> Tensor:
        """[F, N] whether the prior is less than `strides` from the face's centre along both axes."""
        return (self.offsets.abs() < strides * self.priors.strides).all(-1)

    def reachable(self, coder: Coder) -> Tensor:
        """[F, N] whether the prior exists and can predict the face.

        Some coders bound a box's centre and size. Decoding huge codes shows those bounds, whatever the coder.
        """
        columns = self.priors[torch.arange(min(len(self.targets), 1), device=self.indices.device)]
        shift, stretch = HUGE_CODE * torch.eye(2, device=self.indices.device).repeat_interleave(2, 1)
        furthest, largest = coder.boxes(shift, columns), coder.boxes(stretch, columns)
        near_enough = self.offsets.abs() <= ((furthest[..., :2] + furthest[..., 2:]) / 2 - columns.centers).abs()
        small_enough = self.targets.sizes[:, None] <= largest[..., 2:] - largest[..., :2]
        return self.exists & (near_enough & small_enough).all(-1)

    def predicted(self, predictions: Predictions) -> Predictions:
        """What the network says at the candidates, with [F, N] in place of [B, P]."""
        return predictions.at(self.targets.images[:, None], self.indices)

    def of_own_class(self, values: Tensor) -> Tensor:
        """[F, N, C] to [F, N]."""
        return values.take_along_dim(self.targets.labels[:, None, None], -1).squeeze(-1)

    def nearest(self, among: Tensor | bool = True) -> Tensor:
        """[F, N] marking one prior a face: of the cells that hold its centre, the prior most like it in size."""
        misfit = (self.targets.sizes[:, None] / self.priors.sizes).log().square().sum(-1)
        return best(-misfit, 1, (self.steps == 0).all(-1) & among)

    def or_nearest(self, chosen: Tensor) -> Tensor:
        """`chosen`, plus the nearest prior for each face that has none, as when it holds no cell's centre."""
        return torch.where((chosen & self.exists).any(1, keepdim=True), chosen, self.nearest())

    def best_of_each_level(self, values: Tensor, count: int, among: Tensor) -> Tensor:
        shape = self.level_count, -1
        return best(values.unflatten(1, shape), count, among.unflatten(1, shape)).flatten(1)

    def coarse_enough(self, largest: float | None) -> Tensor:
        """[F, N]: whether the face spans at most `largest` of the prior's strides. The coarsest level takes all."""
        if largest is None:
            return self.exists
        strides = self.priors.strides[..., 0]
        fits = area(self.targets.sizes).sqrt()[:, None] <= largest * strides
        return self.exists & (fits | (strides == strides.amax(1, keepdim=True)))

    def matches(self, chosen: Tensor) -> Matches:
        """All pairs marked in `chosen` [F, N]. Only here and in `uncontested` must a GPU report to the host."""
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


def best(values: Tensor, count: int, among: Tensor) -> Tensor:
    """Mark the `count` highest values along the last axis, of those marked in `among`."""
    columns = values.where(among, -math.inf).topk(min(count, values.shape[-1]), sorted=False).indices
    return torch.zeros_like(values, dtype=torch.bool).scatter_(-1, columns, True) & among


def outstanding(values: Tensor, among: Tensor) -> Tensor:
    """Of the values [F, N] marked in `among`, those that reach their row's mean plus standard deviation."""
    count = among.sum(1, keepdim=True)
    deviations = (values - (values * among).sum(1, keepdim=True) / count.clamp(min=1)) * among
    return among & (deviations >= deviations.norm(dim=1, keepdim=True) / (count - 1).clamp(min=1).sqrt())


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
