"""Placing landmarks again, with the model's refiner, on patches of the picture at its own resolution."""

from dataclasses import replace

import cv2
import numpy as np

from faceyolo.faces import Faces
from faceyolo.geometry import PATCH_FACES, PATCH_OVERSAMPLING
from faceyolo.inference.backend import Backend

SMALLEST_FACE = 16  # pixels of the picture; smaller faces have little to place points on, and come in crowds
LOWEST_CONF = 0.5  # of the model's own threshold, so that scoring at a low one pays for few patches
PATCHES_AT_ONCE = 64


def refined(faces: Faces, image: np.ndarray, backend: Backend, one_core: bool) -> Faces:
    if not (side := backend.info.patch_side):
        return faces
    centers, sizes = _squares(faces.boxes)
    chosen = np.flatnonzero((sizes >= SMALLEST_FACE) & (faces.scores > LOWEST_CONF * backend.info.conf))
    landmarks, reaches = faces.landmarks.copy(), sizes * (PATCH_FACES / 2)
    for start in range(0, len(chosen), PATCHES_AT_ONCE):
        rows = chosen[start : start + PATCHES_AT_ONCE]
        points = backend.refine(cut_patches(image, faces.boxes[rows], side), one_core)
        landmarks[rows] = centers[rows, None] + points * reaches[rows, None, None]
    return replace(faces, landmarks=landmarks)


def cut_patches(image: np.ndarray, boxes: np.ndarray, side: int) -> np.ndarray:
    """[N, side, side, 3] squares around xyxy boxes."""
    patches, fine = np.empty((len(boxes), side, side, 3), np.uint8), PATCH_OVERSAMPLING * side
    centers, sizes = _squares(boxes)
    for patch, (x, y), reach in zip(patches, centers.tolist(), (sizes * (PATCH_FACES / 2)).tolist(), strict=True):
        step = 2 * reach / fine
        first = step / 2 - reach - 0.5  # from the centre to the first sample, with OpenCV's pixel centres
        matrix = np.array([[step, 0, x + first], [0, step, y + first]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        samples = cv2.warpAffine(image, matrix, (fine, fine), None, flags, cv2.BORDER_REPLICATE)
        cv2.resize(samples, (side, side), patch)
    return patches


def _squares(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre of each box, and the side of a square of its area."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2, np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))
