"""Searching a big picture piece by piece."""

import math
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from faceyolo.faces import Faces
from faceyolo.geometry import Letterbox, resize
from faceyolo.inference.postprocess import shift, to_source

OVERLAP = 1 / 4
SEAM = 1 / 32  # of a tile: a box this near to a cut may be part of a face
# A face of up to OVERLAP - 2 * SEAM tiles is whole in some tile. Larger ones are left to a level this much coarser.
LEVEL_STEP = 4


def tile_spans(length: int, tile: int) -> list[tuple[int, int]]:
    """The fewest equal stretches of at most `tile` that cover `length` and overlap enough."""
    if length <= tile:
        return [(0, length)]
    overlap = math.ceil(tile * OVERLAP)
    count = math.ceil((length - overlap) / (tile - overlap))
    size = math.ceil((length - overlap) / count) + overlap
    starts = (index * (length - size) // (count - 1) for index in range(count))
    return [(start, start + size) for start in starts]


def search_tiles(
    image: np.ndarray, long_side: int, coarsest: int, tile: int, find: Callable[[np.ndarray], Faces]
) -> Iterator[Faces]:
    """Yield each tile's faces in the picture's pixels: at `long_side`, then at ever smaller ones above `coarsest`."""
    while long_side > coarsest:
        level = Letterbox.fit((image.shape[1], image.shape[0]), long_side)
        resized = resize(image, level.resized)
        width, height = level.resized
        for (left, right), (top, bottom) in product(tile_spans(width, tile), tile_spans(height, tile)):
            faces = shift(find(resized[top:bottom, left:right]), left, top)
            clearance = (faces.boxes - [left, top, right, bottom]) * [1, 1, -1, -1]
            is_cut = np.array([left > 0, top > 0, right < width, bottom < height])
            yield to_source(faces[(clearance[:, is_cut] >= tile * SEAM).all(axis=1)], level)
        long_side //= LEVEL_STEP
