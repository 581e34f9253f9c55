"""Hiding faces."""

import cv2
import numpy as np

MARGIN = 0.2  # of a box's width and height, on each side: boxes leave out ears, hair and sometimes the chin
CELLS = 4
CUBIC_FROM = 96  # pixels; in a smaller region, linear smoothing looks the same and is several times quicker


def blur_boxes(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A copy of `image` in which each xyxy box and a margin round it are reduced to 4 x 4 mean colours.

    A Gaussian blur can be partly undone. Here the detail is thrown away, and only smoothed over afterwards.
    """
    canvas = image.copy()
    height, width = canvas.shape[:2]
    margins = MARGIN * (boxes[:, 2:] - boxes[:, :2])
    grown = np.hstack([np.floor(boxes[:, :2] - margins), np.ceil(boxes[:, 2:] + margins)])
    for left, top, right, bottom in grown.clip(0, (width, height, width, height)).astype(int).tolist():
        region = canvas[top:bottom, left:right]
        if region.size:
            size = right - left, bottom - top
            cells = [min(CELLS, max(1, side // CELLS)) for side in size]  # a tiny face gets fewer, to hide it too
            means = cv2.resize(region, cells, interpolation=cv2.INTER_AREA)
            smoothing = cv2.INTER_CUBIC if max(size) >= CUBIC_FROM else cv2.INTER_LINEAR
            region[:] = cv2.resize(means, size, interpolation=smoothing)
    return canvas
