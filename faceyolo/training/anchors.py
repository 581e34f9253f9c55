"""Checking anchors against the faces that they must fit, and fitting better ones."""

import logging

import numpy as np

from faceyolo.config.recipe import Recipe
from faceyolo.data.records import LabelledImage, all_faces

log = logging.getLogger(__name__)

WANTED_RECALL = 0.98
MIN_SIDE = 2.0  # smaller boxes never reach the loss
MAX_FITTED_FACES = 20_000


def face_sizes(images: list[LabelledImage], img_size: int) -> np.ndarray:
    """[N, 2] widths and heights when each picture's long side is `img_size`."""
    faces, owners = all_faces(images)
    scales = np.array([img_size / max(image.width, image.height) for image in images], np.float32)
    boxes = faces.boxes * scales[owners, None]
    sizes = boxes[:, 2:] - boxes[:, :2]
    return sizes[(sizes > MIN_SIDE).all(1)]


def coverage(sizes: np.ndarray, anchors: np.ndarray, anchor_t: float) -> tuple[float, float]:
    """Anchors per face under YOLOv5's ratio test, and the share of faces with one: the best possible recall."""
    ratios = sizes[:, None] / anchors
    fits = np.maximum(ratios, 1 / ratios).max(2) < anchor_t
    return float(fits.sum(1).mean()), float(fits.any(1).mean())


def shape_iou(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """[N, A] IoU of boxes that share a centre."""
    overlap = np.minimum(sizes[:, :1], anchors[:, 0]) * np.minimum(sizes[:, 1:], anchors[:, 1])
    return overlap / (sizes.prod(1)[:, None] + anchors.prod(1) - overlap)


def fit_anchors(sizes: np.ndarray, count: int) -> np.ndarray:
    """[count, 2] by area, from k-means with the distance 1 − IoU, which SciPy's cannot use."""
    sizes = sizes[np.argsort(sizes.prod(1), kind="stable")][:: len(sizes) // MAX_FITTED_FACES + 1]
    # Starting evenly over the range of scales keeps rare large faces from going without an anchor.
    log_areas = np.log(sizes.prod(1))
    low, high = np.quantile(log_areas, [0.05, 0.995])
    anchors = sizes[log_areas.searchsorted(np.linspace(low, high, count)) % len(sizes)]
    owners = np.full(len(sizes), -1)
    for _ in range(100):
        owners, before = shape_iou(sizes, anchors).argmax(1), owners
        if (owners == before).all():
            break
        for cluster in np.unique(owners):
            anchors[cluster] = np.exp(np.log(sizes[owners == cluster]).mean(0))
    return anchors[np.argsort(anchors.prod(1), kind="stable")]


def checked_anchors(anchors: list[list[float]], images: list[LabelledImage], recipe: Recipe) -> list[list[float]]:
    """`anchors`, or refitted ones if too many faces fit none."""
    sizes, current = face_sizes(images, recipe.img_size), np.reshape(anchors, (-1, 2))
    if not len(sizes):
        return anchors
    per_face, recall = coverage(sizes, current, recipe.anchor_t)
    log.info(f"Anchors per target {per_face:.2f}, best possible recall {recall:.4f}")
    if recall >= WANTED_RECALL:
        return anchors
    fitted = fit_anchors(sizes, len(current)).astype(float).round(1)
    per_face, new_recall = coverage(sizes, fitted, recipe.anchor_t)
    if new_recall <= recall:
        return anchors
    log.info(f"Refitted the anchors by k-means: {per_face:.2f} per target, best possible recall {new_recall:.4f}")
    return fitted.reshape(len(anchors), -1).tolist()
