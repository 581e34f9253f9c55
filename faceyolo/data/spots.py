"""Boxes to cut crops around, drawn by their size at test time."""

import numpy as np


class Spots:
    """Boxes [N, 4] in the images `owners` [N]. `scales` takes each image of the data set to its test size.

    An image is drawn in proportion to its number of boxes to the power `crowd_power`.
    """

    def __init__(self, boxes: np.ndarray, owners: np.ndarray, scales: np.ndarray, crowd_power: float) -> None:
        sizes = (boxes[:, 2:] - boxes[:, :2]).max(1) * scales[owners]
        order = sizes.argsort(kind="stable")  # so that those of a wanted size are one slice
        self.boxes, self.owners, self.sizes = boxes[order], owners[order], sizes[order]
        self._weight_below = np.append(0, np.cumsum(np.bincount(owners)[self.owners] ** (crowd_power - 1.0)))

    def draw(self, smallest: float, largest: float, rng: np.random.Generator) -> int | None:
        """The index of a box whose longer side is in that range, if there is one."""
        low, high = self.sizes.searchsorted(np.array([smallest, largest]))
        if low >= high:
            return None
        weight = rng.uniform(self._weight_below[low], self._weight_below[high])
        return int(min(self._weight_below.searchsorted(weight, side="right"), high)) - 1
