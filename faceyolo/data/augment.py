"""Moving pictures and their labels together, and changing colours.

A matrix is 3 × 3 and maps continuous coordinates, in which pixel i covers i to i + 1.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from faceyolo.config.recipe import Recipe
from faceyolo.data.records import Annotations
from faceyolo.geometry import GREY

_LUMA_BGR = np.array([0.114, 0.587, 0.299])
_AROUND_GREY_AXIS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
_EDGE_MIDDLES = np.array([[-0.5, 0], [0, -0.5], [0.5, 0], [0, 0.5]])


def shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def stretch(x: float, y: float) -> np.ndarray:
    return np.array([[x, 0, 0], [0, y, 0], [0, 0, 1.0]])


def turn(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1.0]])


def random_flips(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    return stretch(-1 if rng.random() < recipe.fliplr else 1, -1 if rng.random() < recipe.flipud else 1)


def project(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Map [..., 2] points."""
    moved = points.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]
    return (moved[:, :2] / moved[:, 2:]).reshape(points.shape).astype(np.float32)


def paint(canvas: np.ndarray, picture: np.ndarray, matrix: np.ndarray) -> None:
    """Warp `picture` into `canvas`, which may be a view. The rest turns grey."""
    on_indices = shift(-0.5, -0.5) @ matrix @ shift(0.5, 0.5)
    options = canvas.shape[1::-1], canvas, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT, (GREY,) * 3
    if matrix[2, :2].any():
        cv2.warpPerspective(picture, on_indices, *options)
    else:
        cv2.warpAffine(picture, on_indices[:2], *options)


def move_faces(faces: Annotations, matrix: np.ndarray, flip_order: list[int] | None) -> Annotations:
    """The labels after `matrix`, not yet clipped.

    A box is taken to enclose an ellipse: enclosing its turned corners would make a tilted face's box 40% too large.
    """
    centers, sizes = (faces.boxes[:, :2] + faces.boxes[:, 2:]) / 2, faces.boxes[:, 2:] - faces.boxes[:, :2]
    middles = project(centers[:, None] + sizes[:, None] * _EDGE_MIDDLES, matrix)
    diameters = middles[:, 2:] - middles[:, :2]
    centers, half_sizes = middles.sum(1) / 4, np.hypot(diameters[:, 0], diameters[:, 1]) / 2
    landmarks, visible = project(faces.landmarks, matrix), faces.visible
    if flip_order and np.linalg.det(matrix) < 0:
        landmarks, visible = landmarks[:, flip_order], visible[:, flip_order]
    boxes = np.concatenate([centers - half_sizes, centers + half_sizes], 1)
    return replace(faces, boxes=boxes, landmarks=landmarks, visible=visible)


def clip_faces(faces: Annotations, region: tuple[int, int, int, int]) -> tuple[Annotations, np.ndarray]:
    """The labels cut to an xyxy region, and the share of each box's area that remains."""
    low, high = np.array(region, np.float32).reshape(2, 2)
    corners = faces.boxes.reshape(-1, 2, 2)
    clipped = np.minimum(np.maximum(corners, low), high)
    shares = (clipped[:, 1] - clipped[:, 0]) / np.maximum(corners[:, 1] - corners[:, 0], 1e-6)
    inside = (faces.landmarks >= low) & (faces.landmarks <= high)
    visible = faces.visible & inside[..., 0] & inside[..., 1]
    return replace(faces, boxes=clipped.reshape(-1, 4), visible=visible), shares[:, 0] * shares[:, 1]


def recolour_to_rgb(canvas: np.ndarray, recipe: Recipe, rng: np.random.Generator) -> None:
    """Change hue, saturation and value at random and turn BGR into RGB, in place.

    The three gains are one colour matrix, which takes a fraction of the time of a trip through HSV.
    """
    hue, saturation, value = rng.uniform(-1, 1, 3) * (recipe.hsv_h, recipe.hsv_s, recipe.hsv_v)
    cos, sin = math.cos(2 * math.pi * hue), math.sin(2 * math.pi * hue)
    rotation = cos * np.eye(3) + sin * _AROUND_GREY_AXIS + (1 - cos) / 3
    if rng.random() < recipe.grey_share:
        saturation = -1
    matrix = (1 + value) * ((1 + saturation) * rotation - saturation * _LUMA_BGR)
    if recipe.haze:
        faded = recipe.haze * rng.random() ** 4
        matrix = np.c_[(1 - faded) * matrix, faded * (rng.uniform(0, 200) + rng.uniform(0, 55, 3))]
    cv2.transform(canvas, matrix[::-1], canvas)
