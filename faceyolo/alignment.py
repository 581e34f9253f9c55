"""Face crops with the eyes, nose and mouth where recognition networks expect them."""

import math

import cv2
import numpy as np

# Where ArcFace's training crops have the five landmarks, in pixels of a 112 x 112 crop.
ARCFACE_TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
ARCFACE_SIZE = 112
_MAX_OVERSAMPLING = 16


def similarity_transform(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The [2, 3] rotation, scale and shift that takes points [K, 2] nearest to `target`, by least squares."""
    # With points as complex numbers this is the straight-line fit target = gain * source + shift.
    start, end = source @ (1, 1j), target @ (1, 1j)
    centred = start - start.mean()
    spread = np.vdot(centred, centred).real
    gain = np.vdot(centred, end) / spread if spread > 1e-12 else 1 + 0j
    shift = end.mean() - gain * start.mean()
    return np.array([[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag]])


def aligned_crop(image: np.ndarray, landmarks: np.ndarray, size: int = ARCFACE_SIZE) -> np.ndarray:
    """The [size, size, 3] crop that puts five `landmarks` on the template. Beyond the picture it is black."""
    matrix = similarity_transform(landmarks, ARCFACE_TEMPLATE * size / ARCFACE_SIZE)
    # A warp only samples, so a big face is warped near its own resolution and then averaged down.
    scale = max(math.hypot(*matrix[0, :2]), 1 / _MAX_OVERSAMPLING)
    oversampling = math.ceil(1 / scale - 0.05) or 1
    matrix *= oversampling
    matrix[:, 2] += (oversampling - 1) / 2
    warped = cv2.warpAffine(image, matrix, (size * oversampling, size * oversampling))
    return cv2.resize(warped, (size, size), interpolation=cv2.INTER_AREA)
