"""Drawing faces on pictures, and pictures side by side. Colours are BGR."""

import math
from collections.abc import Sequence
from itertools import compress, cycle
from typing import Any

import cv2
import numpy as np

Colour = tuple[int, int, int]

CLASS_COLOURS: Sequence[Colour] = ((118, 230, 0), (0, 170, 255), (255, 176, 64), (200, 110, 255), (60, 235, 245))
POINT_COLOURS: Sequence[Colour] = ((255, 190, 40), (70, 70, 255), (60, 235, 255), (255, 255, 255), (230, 100, 255))

_INK: Colour = (25, 25, 25)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FRACTION_BITS = 4  # OpenCV draws between pixels when given fixed-point coordinates
_SMALLEST_WITH_POINTS = 12  # on a smaller face, dots would cover what they mark
_CAPTION_HEIGHT = 24


def draw_faces(
    image: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray | None = None,
    landmarks: np.ndarray | None = None,
    visible: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    names: Sequence[str] | None = None,
) -> np.ndarray:
    """A copy of `image` with xyxy `boxes` [N, 4], and the `landmarks` [N, K, 2] that are `visible` [N, K].

    Strokes follow each face's size. A score, and the class's name if there are several, is written only where it
    fits and covers no other face, so that crowds stay readable.
    """
    canvas = np.array(image, order="C")
    boxes = np.asarray(boxes, np.float64).reshape(-1, 4)
    classes = [0] * len(boxes) if labels is None else np.asarray(labels, int).tolist()
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).clip(0).prod(axis=1)).tolist()
    # Worked out for all faces at once: in a crowd, NumPy calls for each would take longer than the strokes.
    corners, edges, longest = _fixed(boxes), boxes.T.copy(), max(canvas.shape)
    landmarks = np.zeros((len(boxes), 0, 2)) if landmarks is None else np.asarray(landmarks)
    shown: Any = np.isfinite(landmarks).all(axis=-1) & (True if visible is None else np.asarray(visible, bool))
    points = _fixed(landmarks)
    for index in np.flatnonzero(np.isfinite(boxes).all(axis=1))[::-1].tolist():  # the best face is drawn last, on top
        colour, side = CLASS_COLOURS[classes[index] % len(CLASS_COLOURS)], min(sides[index], longest)
        thickness = max(1, round(math.sqrt(side) / 5))
        cv2.rectangle(canvas, corners[index][:2], corners[index][2:], colour, thickness, cv2.LINE_AA, _FRACTION_BITS)
        if sides[index] >= _SMALLEST_WITH_POINTS:
            _draw_points(canvas, points[index], shown[index].tolist(), side)
        words = [names[classes[index]]] if names is not None and len(names) > 1 else []
        words += [] if scores is None else [f"{scores[index]:.2f}"]
        if words:
            _draw_tag(canvas, " ".join(words), edges, index, colour, thickness)
    return canvas


def contact_sheet(
    images: Sequence[np.ndarray], columns: int | None = None, cell: int = 480, captions: Sequence[str] | None = None
) -> np.ndarray:
    """The pictures in a grid on white, each shrunk to at most `cell` pixels a side, with its caption below it."""
    if not len(images):
        raise ValueError("a contact sheet needs at least one picture")
    tiles = [_shrunk(image, cell) for image in images]
    columns = min(columns or math.ceil(math.sqrt(len(tiles))), len(tiles))
    height, width = (max(tile.shape[axis] for tile in tiles) for axis in (0, 1))
    gap = 6
    row_step, column_step = height + gap + (_CAPTION_HEIGHT if captions else 0), width + gap
    sheet = np.full((math.ceil(len(tiles) / columns) * row_step + gap, columns * column_step + gap, 3), 255, np.uint8)
    for index, tile in enumerate(tiles):
        top, left = gap + index // columns * row_step, gap + index % columns * column_step
        y, x = top + (height - tile.shape[0]) // (1 if captions else 2), left + (width - tile.shape[1]) // 2
        sheet[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
        if captions:
            strip = np.full((_CAPTION_HEIGHT, width, 3), 255, np.uint8)
            (text_width, _), _ = cv2.getTextSize(captions[index], _FONT, 0.5, 1)
            cv2.putText(
                strip, captions[index], (max(0, (width - text_width) // 2), 17), _FONT, 0.5, _INK, 1, cv2.LINE_AA
            )
            sheet[top + height : top + height + _CAPTION_HEIGHT, left : left + width] = strip
    return sheet


def _fixed(coordinates: np.ndarray) -> list[Any]:
    """Our coordinates put a pixel's corner at whole numbers; OpenCV's put its centre there."""
    return np.rint((np.nan_to_num(coordinates) - 0.5).clip(-1e6, 1e6) * (1 << _FRACTION_BITS)).astype(int).tolist()


def _draw_points(canvas: np.ndarray, points: list[list[int]], shown: list[bool], side: float) -> None:
    crowding = max(1.0, len(points) / 5) ** 0.25
    radius = round(side**0.75 / 14 / crowding * (1 << _FRACTION_BITS))
    for point, colour in compress(zip(points, cycle(POINT_COLOURS)), shown):
        cv2.circle(canvas, point, radius, colour, cv2.FILLED, cv2.LINE_AA, _FRACTION_BITS)


def _draw_tag(canvas: np.ndarray, text: str, edges: np.ndarray, index: int, colour: Colour, thickness: int) -> None:
    """`edges` is every box, as [4, N]."""
    x1, y1, x2, _ = edges[:, index].tolist()
    box_width = min(x2 - x1, canvas.shape[1])
    if box_width < 24:
        return
    scale = math.sqrt(box_width) / 18
    weight = max(1, round(scale * 1.4))
    (text_width, text_height), _ = cv2.getTextSize(text, _FONT, scale, weight)
    margin = max(2, text_height // 4)
    width, height = text_width + 2 * margin, text_height + 2 * margin
    left = max(0, min(round(x1 - thickness / 2 - 0.5), canvas.shape[1] - width))
    top = max(0, round(y1) - height)
    covered = (edges[0] < left + width) & (edges[1] < top + height) & (edges[2] > left) & (edges[3] > top)
    covered[index] = False
    if not covered.any():
        cv2.rectangle(canvas, (left, top), (left + width, top + height), colour, cv2.FILLED)
        cv2.putText(canvas, text, (left + margin, top + height - margin), _FONT, scale, _INK, weight, cv2.LINE_AA)


def _shrunk(image: np.ndarray, cell: int) -> np.ndarray:
    height, width = image.shape[:2]
    scale = cell / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return image if scale >= 1 else cv2.resize(image, size, interpolation=cv2.INTER_AREA)
