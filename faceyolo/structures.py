"""The tensors that heads, assigners and losses hand each other.

Shape letters: B images, P priors of one image (all levels and anchors), F faces of the whole batch, M matches,
C classes, K landmarks. Boxes are float32 xyxy in input pixels.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor


class Level(NamedTuple):
    """One grid of priors. On the flat axis they run from `start` by anchor, then row, then column."""

    start: int
    anchors: int
    rows: int
    columns: int
    stride: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.anchors * self.rows * self.columns)


@dataclass(frozen=True)
class Priors:
    """The places that a head predicts from. `levels` is empty when they lie on no grid, or after indexing."""

    centers: Tensor  # [P, 2] cell centres, x and y
    strides: Tensor  # [P, 1]
    sizes: Tensor  # [P, 2] anchor width and height, or an anchor-free level's base size
    levels: tuple[Level, ...] = ()

    def __len__(self) -> int:
        return self.centers.shape[0]

    def __getitem__(self, index: Tensor) -> "Priors":
        return Priors(self.centers[index], self.strides[index], self.sizes[index])


class Coder(Protocol):
    """How raw outputs become pixels. Leading dimensions of the codes broadcast against the priors'."""

    def boxes(self, codes: Tensor, priors: Priors) -> Tensor:
        """[..., 4] codes to [..., 4] xyxy."""

    def landmarks(self, codes: Tensor, priors: Priors) -> Tensor:
        """[..., K, 2] codes to [..., K, 2] points."""


@dataclass(frozen=True)
class Predictions:
    """A head's output. Decoding waits until it is asked for, so `at(...)` decodes only the priors that matter."""

    priors: Priors
    coder: Coder
    score_rule: Callable[["Predictions"], Tensor]
    image_size: tuple[int, int]  # height, width
    box_codes: Tensor  # [B, P, 4]
    landmark_codes: Tensor  # [B, P, K, 2]
    class_logits: Tensor  # [B, P, C]
    quality_logits: Tensor | None = None  # [B, P] objectness, centre-ness or DeFCN's filter
    earlier: tuple["Predictions", ...] = field(default=())  # stages that are also supervised, as in DETR's decoder

    @cached_property
    def boxes(self) -> Tensor:
        return self.coder.boxes(self.box_codes, self.priors)

    @cached_property
    def landmarks(self) -> Tensor:
        return self.coder.landmarks(self.landmark_codes, self.priors)

    @cached_property
    def scores(self) -> Tensor:
        """[B, P, C] probabilities."""
        return self.score_rule(self)

    def detached(self) -> "Predictions":
        """A copy whose decoded values, if made without gradients, do not stay behind for the losses to read."""
        return replace(self)

    def at(self, images: Tensor, priors: Tensor) -> "Predictions":
        """The predictions at (image, prior) pairs; the indices' common shape takes the place of [B, P]."""
        return replace(
            self,
            priors=self.priors[priors],
            box_codes=self.box_codes[images, priors],
            landmark_codes=self.landmark_codes[images, priors],
            class_logits=self.class_logits[images, priors],
            quality_logits=None if self.quality_logits is None else self.quality_logits[images, priors],
            earlier=(),
        )


@dataclass(frozen=True)
class Targets:
    """The faces of a batch, sorted by image, and G regions that are neither face nor background."""

    images: Tensor  # [F] int64
    boxes: Tensor  # [F, 4]
    labels: Tensor  # [F] int64
    landmarks: Tensor  # [F, K, 2]
    visible: Tensor  # [F, K] bool
    ignored_images: Tensor  # [G] int64
    ignored_boxes: Tensor  # [G, 4]

    def __len__(self) -> int:
        return self.boxes.shape[0]

    @property
    def centers(self) -> Tensor:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def sizes(self) -> Tensor:
        return self.boxes[:, 2:] - self.boxes[:, :2]

    def to(self, device: torch.device) -> Self:
        return self._map(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> Self:
        return self._map(Tensor.pin_memory)

    def _map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*(change(getattr(self, item.name)) for item in fields(self)))


@dataclass(frozen=True)
class Matches:
    """Pairs of face and prior. A prior belongs to its face's image and may appear in several pairs."""

    faces: Tensor  # [M] int64
    priors: Tensor  # [M] int64
    ignored: Tensor | None = None  # [B, P] bool: unmatched priors that are spared the background loss

    def __len__(self) -> int:
        return self.faces.shape[0]


@dataclass(frozen=True)
class HeadTraits:
    """What assigners and loss terms need to know of a head to refuse a pairing that cannot work."""

    name: str
    levels: int  # 0 for a head whose priors lie on no grid
    anchors: int = 0  # shaped anchors a cell; 0 for an anchor-free head
    quality: str | None = None  # what `quality_logits` mean: "objectness", "centerness" or "filter"
    center_reach: float = math.inf  # how many cells from its prior's centre a box's centre can lie
    size_reach: float = math.inf  # the largest box, in anchors
