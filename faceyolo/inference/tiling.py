"""Searching a big picture piece by piece."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from faceyolo.faces import Faces
from faceyolo.geometry import Letterbox, resize
from faceyolo.inference.postprocess import shift, to_source

OVERLAP = 1 / 4
SEAM = 1 / 32  # of a tile: a box this near to a cut may be part of a face
# A face of up to OVERLAP - 2 * SEAM tiles is whole in some tile. Larger ones are left to a level this much coarser.
LEVEL_STEP = 4


def tile_spans(length: int, tile: int, largest: float = math.inf) -> list[tuple[int, int]]:
    """The fewest equal stretches of at most `tile` that cover `length` and overlap enough for the `largest` face."""
    if length <= tile:
        return [(0, length)]
    overlap = math.ceil(min(tile * OVERLAP, largest + 2 * tile * SEAM))
    count = math.ceil((length - overlap) / (tile - overlap))
    size = math.ceil((length - overlap) / count) + overlap
    starts = (index * (length - size) // (count - 1) for index in range(count))
    return [(start, start + size) for start in starts]


def tiled_sides(finest: int, whole: int) -> list[int]:
    """The long sides to search in tiles, from the first above `whole` up to `finest`."""
    return [*tiled_sides(finest // LEVEL_STEP, whole), finest] if finest > whole else []


def search_tiles(
    image: np.ndarray, long_side: int, tile: int, largest: float, find: Callable[[np.ndarray], Faces], workers: int
) -> list[Faces]:
    """The faces of each tile of the picture scaled to `long_side`, in the picture's own pixels."""
    level = Letterbox.fit((image.shape[1], image.shape[0]), long_side)
    resized = resize(image, level.resized)
    width, height = level.resized

    def search(spans: tuple[tuple[int, int], tuple[int, int]]) -> Faces:
        (left, right), (top, bottom) = spans
        faces = shift(find(resized[top:bottom, left:right]), left, top)
        clearance = (faces.boxes - [left, top, right, bottom]) * [1, 1, -1, -1]
        is_cut = np.array([left > 0, top > 0, right < width, bottom < height])
        return to_source(faces[(clearance[:, is_cut] >= tile * SEAM).all(axis=1)], level)

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(search, product(tile_spans(width, tile, largest), tile_spans(height, tile, largest))))
