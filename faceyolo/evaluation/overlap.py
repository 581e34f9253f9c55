"""Intersection over union in NumPy."""

import numpy as np


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """IoU of [..., 4] xyxy boxes whose leading dimensions broadcast; 0 where both are empty."""
    left, top, right, bottom = (first[..., side] for side in range(4))
    other_left, other_top, other_right, other_bottom = (second[..., side] for side in range(4))
    width = np.minimum(right, other_right) - np.maximum(left, other_left)
    height = np.minimum(bottom, other_bottom) - np.maximum(top, other_top)
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    union = (right - left) * (bottom - top) + (other_right - other_left) * (other_bottom - other_top) - shared
    return shared / np.maximum(union, 1e-12)
