from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceyolo import FaceDetector, Faces
from faceyolo.inference.detector import MAX_TILE
from faceyolo.inference.tiling import OVERLAP, tile_spans


class SquareFinder:
    """A backend whose faces are white patches of 8 px or more. It is as sure of a cut one as of a whole one."""

    def __init__(self, info):
        self.info, self.longest_side = replace(info, patch_side=None), 0

    def candidates(self, canvas, conf, one_core):
        self.longest_side = max(self.longest_side, *canvas.shape)
        stats = cv2.connectedComponentsWithStats(np.uint8(canvas[..., 0] > 127))[2][1:]
        stats = stats[stats[:, 2:4].min(axis=1) >= 8].astype(np.float32)
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        scores = np.minimum(stats[:, 2:4].max(axis=1) / 1000, 1)
        return Faces(boxes, scores, boxes.reshape(-1, 2, 2), np.zeros(len(boxes), int))


@pytest.mark.parametrize(
    ("options", "changes", "longest_side"),
    [
        ({"tile": 640}, {}, 640),
        ({"tile": 640}, {"nms": False}, 640),
        ({"tile": 640}, {"vote": False}, 640),
        ({"tile": 640}, {"largest_face": None}, 640),
        ({"tile": 1024}, {"largest_face": 100}, 1024),
        ({"tile": 2048}, {}, 2048),
        ({"img_size": 0}, {}, MAX_TILE // 2),
        ({"img_size": 0}, {"input_size": [640, 640]}, 640),
    ],
)
def test_every_size_of_face_is_found_once_and_whole(untrained, options, changes, longest_side):
    squares = [(x, y, 20) for x in range(0, 3180, 53) for y in (0, 490, 610)]
    squares += [(100, 800, 110), (430, 800, 200), (900, 900, 450), (1900, 800, 1300)]
    image = np.zeros((2100, 3200, 3), np.uint8)
    for x, y, side in squares:
        image[y : y + side, x : x + side] = 255
    detector = FaceDetector(untrained(), conf=0, **options)
    detector.backend = SquareFinder(replace(detector.backend.info, **changes))
    faces = detector(image)
    assert len(faces) == len(squares)
    for x, y, side in squares:
        assert np.abs(faces.boxes - [x, y, x + side, y + side]).max(axis=1).min() <= 1 + side / 20
    assert faces.landmarks.clip(0, (3200, 2100)).reshape(-1, 4) == pytest.approx(faces.boxes, abs=0.01)
    assert detector.backend.longest_side <= longest_side


def test_tiles_overlap_no_more_than_the_largest_face_needs():
    assert tile_spans(1884, 1024, largest=100) == [(0, 1024), (860, 1884)]
    assert len(tile_spans(1884, 1024)) == 3


@given(st.integers(1, 20_000), st.integers(128, 2048))
def test_tiles_cover_and_overlap(length, tile):
    spans = tile_spans(length, tile)
    assert (spans[0][0], spans[-1][1]) == (0, length)
    assert all(stop - start <= tile for start, stop in spans)
    assert all(stop - start >= OVERLAP * tile for (_, stop), (start, _) in pairwise(spans))


def test_small_real_faces_need_tiles(released, photo):
    image = np.full((700, 2600, 3), 90, np.uint8)
    for left in range(0, 2560, 160):
        image[450:497, left : left + 40] = cv2.resize(photo, (40, 47), interpolation=cv2.INTER_AREA)
    assert len(FaceDetector(released, conf=0.5)(image)) < 16
    assert len(FaceDetector(released, conf=0.5, tile=640)(image)) == 16
