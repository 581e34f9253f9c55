"""From a network's candidates to the faces of a picture, for every runtime."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from faceyolo.faces import Faces
from faceyolo.geometry import Letterbox

MAX_BOXES_FOR_OPENCV = 5000  # it compares each box with every one kept, which is the quickest way up to about here


def suppress(faces: Faces, iou: float) -> Faces:
    """Greedy NMS within each class."""
    keep = np.zeros(len(faces), bool)
    for label in set(faces.labels.tolist()):
        rows = np.flatnonzero(faces.labels == label)
        survivors = _survivors if len(rows) <= MAX_BOXES_FOR_OPENCV else _survivors_in_crowd
        keep[rows[survivors(faces.boxes[rows].astype(float), faces.scores[rows], iou)]] = True
    return faces[keep]


def _survivors(boxes: np.ndarray, scores: np.ndarray, iou: float) -> np.ndarray:
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    return np.asarray(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0, iou), int)


def _survivors_in_crowd(boxes: np.ndarray, scores: np.ndarray, iou: float) -> np.ndarray:
    """The same result, comparing each survivor only with the strip of boxes that could overlap it enough."""
    by_left = np.argsort(boxes[:, 0])
    lows, highs = boxes[by_left, :2].T.copy(), boxes[by_left, 2:].T.copy()
    widths, heights = highs - lows
    areas = widths * heights
    # Two boxes with more than this IoU span less than either's width / iou.
    starts = np.searchsorted(lows[0], highs[0] - widths / max(iou, 1e-9)).tolist()
    stops = np.searchsorted(lows[0], highs[0] - widths * iou).tolist()
    alive, kept = np.ones(len(boxes), bool), []
    for box in np.lexsort([by_left, -scores[by_left]]).tolist():
        if alive[box]:
            kept.append(box)
            strip = slice(starts[box], stops[box])
            sides = np.minimum(highs[:, strip], highs[:, box, None]) - np.maximum(lows[:, strip], lows[:, box, None])
            shared = np.maximum(sides[0], 0) * sides[1]
            alive[strip] &= shared <= iou * (areas[strip] + areas[box] - shared)
    return by_left[kept]


def to_source(faces: Faces, letterbox: Letterbox) -> Faces:
    return replace(faces, boxes=letterbox.to_source(faces.boxes), landmarks=letterbox.to_source(faces.landmarks))


def shift(faces: Faces, x: int, y: int) -> Faces:
    offset = np.array([x, y, x, y], np.float32)
    return replace(faces, boxes=faces.boxes + offset, landmarks=faces.landmarks + offset[:2])


def mirror(faces: Faces, width: int, flip_order: list[int]) -> Faces:
    """The same faces in the mirror image, where the left eye has become the right one."""
    boxes, landmarks = faces.boxes.copy(), faces.landmarks[:, flip_order]
    boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
    landmarks[..., 0] = width - landmarks[..., 0]
    return replace(faces, boxes=boxes, landmarks=landmarks)


def join(parts: Sequence[Faces]) -> Faces:
    columns = zip(*((part.boxes, part.scores, part.landmarks, part.labels) for part in parts), strict=True)
    boxes, scores, landmarks, labels = map(np.concatenate, columns)
    return Faces(boxes, scores, landmarks, labels, parts[0].names)


def finish(faces: Faces, width: int, height: int) -> Faces:
    """Best first, with boxes clipped to the picture and those that lie wholly outside it dropped."""
    boxes = faces.boxes.clip(0, np.array([width, height, width, height], np.float32))
    inside = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
    return replace(faces, boxes=boxes)[inside[np.argsort(-faces.scores[inside], kind="stable")]]
