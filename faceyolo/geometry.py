"""Fitting a picture to a network's input, and the exact way back.

Coordinates are continuous: pixel (0, 0) covers the square from (0, 0) to (1, 1).
"""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

GREY = 114
PATCH_FACES = 1.5  # the side of the landmark refiner's patch, in face sizes
PATCH_OVERSAMPLING = 2  # a patch is sampled this much finer and averaged, in training and detection alike


def round_up(side: int, multiple: int) -> int:
    return -(-side // multiple) * multiple


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Bilinear resizing to (width, height) that averages fine detail away, however far the picture shrinks."""
    # Bilinear sampling skips pixels beyond a factor of 2. Halving first is several times quicker than INTER_AREA.
    image = halve_towards(image, size)
    return image if image.shape[1::-1] == size else cv2.resize(image, size)


def halve_towards(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The picture halved until it is at most twice (width, height)."""
    height, width = image.shape[:2]
    while width > 2 * size[0] or height > 2 * size[1]:
        width, height = max((width + 1) // 2, size[0]), max((height + 1) // 2, size[1])
        image = cv2.resize(image, (width, height))
    return image


@dataclass(frozen=True)
class Letterbox:
    """A picture, resized and centred on a grey canvas. Sizes are (width, height)."""

    source: tuple[int, int]
    resized: tuple[int, int]
    canvas: tuple[int, int]

    @classmethod
    def fit(cls, source: tuple[int, int], long_side: int, multiple: int = 1) -> Self:
        """Scale to `long_side`, then pad each side to the next `multiple`."""
        width, height = _scaled(source, long_side / max(source))
        return cls(source, (width, height), (round_up(width, multiple), round_up(height, multiple)))

    @classmethod
    def into(cls, source: tuple[int, int], canvas: tuple[int, int], long_side: float = math.inf) -> Self:
        """Scale to `long_side`, or as far as a given canvas allows."""
        scale = min(canvas[0] / source[0], canvas[1] / source[1], long_side / max(source))
        return cls(source, _scaled(source, scale), canvas)

    @property
    def offset(self) -> tuple[int, int]:
        return (self.canvas[0] - self.resized[0]) // 2, (self.canvas[1] - self.resized[1]) // 2

    @property
    def scale(self) -> tuple[float, float]:
        """One factor an axis, since each side was rounded to whole pixels."""
        return self.resized[0] / self.source[0], self.resized[1] / self.source[1]

    def window(self, multiple: int) -> tuple[int, int, int, int]:
        """The picture's xyxy box on the canvas, widened to multiples as far as the canvas allows."""
        left, top = (start - start % multiple for start in self.offset)
        ends = zip(self.offset, self.resized, self.canvas, strict=True)
        right, bottom = (min(round_up(start + side, multiple), end) for start, side, end in ends)
        return left, top, right, bottom

    def apply(self, image: np.ndarray) -> np.ndarray:
        left, top = self.offset
        right, bottom = self.canvas[0] - self.resized[0] - left, self.canvas[1] - self.resized[1] - top
        resized = resize(image, self.resized)
        return cv2.copyMakeBorder(resized, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(GREY,) * 3)

    def to_canvas(self, points: np.ndarray) -> np.ndarray:
        """Map [..., 2] points or [..., 4] xyxy boxes from the picture to the canvas."""
        return (points.reshape(-1, 2) * self.scale + self.offset).reshape(points.shape).astype(np.float32)

    def to_source(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `to_canvas`."""
        return ((points.reshape(-1, 2) - self.offset) / self.scale).reshape(points.shape).astype(np.float32)


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
