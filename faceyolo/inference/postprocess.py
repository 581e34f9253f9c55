"""From a network's candidates to the faces of a picture, for every runtime."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faceyolo.faces import Faces
from faceyolo.geometry import Letterbox
from faceyolo.inference.nms import centred_in, survivors

REDUCTION = 4  # of the copy in which faces too large for the network are sought
SCALE_OVERLAP = 0.8  # so that no face falls between two passes that size it a little differently
PART_SHARE = 0.9


def suppress(faces: Faces, iou: float) -> Faces:
    """Greedy NMS within each class."""
    return faces[surviving(faces.boxes, faces.scores, faces.labels, iou)] if len(faces) else faces


def surviving(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, iou: float) -> np.ndarray:
    keep, finite = np.zeros(len(boxes), bool), np.isfinite(boxes).all(axis=1)
    for label in set(labels.tolist()):
        rows = (labels == label) & finite
        keep[rows] = survivors(boxes[rows], scores[rows], iou)
    return keep


def between(faces: Faces, low: float, high: float) -> Faces:
    """The faces whose longer side is over `low` and at most `high`."""
    if not len(faces):
        return faces
    left, top, right, bottom = faces.boxes.T
    sides = np.maximum(right - left, bottom - top)
    wanted = (sides > low) & (sides <= high)
    return faces if wanted.all() else faces[wanted]


def without_parts(faces: Faces, large: Faces) -> Faces:
    """The faces that are not part of a better `large` one."""
    if not len(large):
        return faces
    wholes, parts = centred_in(large.boxes, faces.boxes)
    part, whole = faces.boxes[parts], large.boxes[wholes]
    shared = np.minimum(part[:, 2:], whole[:, 2:]) - np.maximum(part[:, :2], whole[:, :2])
    inside = shared.prod(1) > PART_SHARE * (part[:, 2:] - part[:, :2]).prod(1)
    outranked = (faces.labels[parts] == large.labels[wholes]) & (faces.scores[parts] < large.scores[wholes])
    return faces[np.bincount(parts[inside & outranked], minlength=len(faces)) == 0]


def to_source(faces: Faces, letterbox: Letterbox) -> Faces:
    if not len(faces):
        return faces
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
