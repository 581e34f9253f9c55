"""The shipped model under default settings, on matplotlib's portrait."""

import cv2
import numpy as np
import pytest
import torch

from faceyolo import FaceDetector

# Where yolov5-face's yolov5n-0.5 puts them.
LANDMARKS = np.array([[223, 193], [305, 191], [267, 243], [236, 279], [299, 277]])
FACE_HEIGHT = 224


@pytest.fixture(scope="module")
def detector():
    return FaceDetector(device="cpu")


@pytest.mark.parametrize(("fill", "degrees"), [(0.1, 0), (0.4, 0), (0.9, 0), (0.4, 30), (0.4, -45)])
def test_one_face_at_any_size_and_tilt(detector, photo, fill, degrees):
    matrix = cv2.getRotationMatrix2D((265, 225), degrees, 640 * fill / FACE_HEIGHT)
    matrix[:, 2] += (320 - 265, 320 - 225)
    faces = detector(cv2.warpAffine(photo, matrix, (640, 640), borderValue=(114,) * 3))
    assert len(faces) == 1
    errors = np.linalg.norm(faces.landmarks[0] - (LANDMARKS @ matrix[:, :2].T + matrix[:, 2]), axis=1)
    assert errors.mean() < 0.1 * 640 * fill


def test_an_aligned_crop_is_one_face(detector, photo):
    assert len(detector(detector(photo).crops(photo)[0])) == 1


@pytest.mark.parametrize("shape", [(1, 1), (20, 4000), (480, 640)])
def test_no_face_in_a_blank_picture(detector, shape):
    assert len(detector(np.full((*shape, 3), 180, np.uint8))) == 0


def test_the_int8_file_is_the_checkpoints(detector, photo):
    exact, quick = FaceDetector(device="cpu", backend="torch"), detector
    assert exact.backend.info == quick.backend.info
    # Rounding can let a neighbouring prior win.
    assert quick(photo).boxes == pytest.approx(exact(photo).boxes, abs=0.05 * FACE_HEIGHT)
    assert quick(photo).landmarks == pytest.approx(exact(photo).landmarks, abs=0.05 * FACE_HEIGHT)


def test_torch_hub_gives_the_shipped_model(root, photo):
    assert len(torch.hub.load(str(root), "faceyolo", source="local", device="cpu")(photo)) == 1
