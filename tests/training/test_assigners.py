from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from faceyolo.assigners.nearest import NearestAssigner
from faceyolo.assigners.yolov5 import Yolov5Assigner
from faceyolo.models.network import create_model

NEAREST = NearestAssigner(smallest=1.6, overlap=1.25, radius=0.4)
ANCHORS = {8: [(8, 10), (16, 20)], 16: [(32, 40), (64, 80)]}
# Quarters of a pixel are exact in float32, and reach the borders and centres of cells.
coordinates, sides = (st.integers(low, high).map(lambda n: n / 4) for low, high in ((1, 255), (2, 400)))
faces = st.lists(st.tuples(coordinates, coordinates, sides, sides), max_size=6)


@pytest.fixture(scope="module")
def grids(tiny):
    """Predictions for two pictures of 64 px: strides 8 and 16 with two anchors, or strides 4 and 16 with none."""
    return {kind: create_model(path)(torch.zeros(2, 3, 64, 64)) for kind, path in tiny.items()}


def corners(faces):
    return [[x - width / 2, y - height / 2, x + width / 2, y + height / 2] for x, y, width, height in faces]


def pairs(matches):
    return sorted(zip(matches.faces.tolist(), matches.priors.tolist(), strict=True))


@pytest.mark.parametrize(
    ("face", "priors"),
    [
        ((19, 29, 10, 12), [25, 26, 34, 89, 90, 98, 132, 133, 137]),  # three anchors; own, left and lower cell
        ((20, 28, 3, 3), [26]),  # at a fraction of exactly 0.5, no neighbour
        ((1, 63, 3, 3), [56]),  # none past the border
        ((20, 28, 2, 3), []),  # a ratio of exactly 4 fails
    ],
)
def test_yolov5_by_hand(grids, targets, face, priors):
    assert sorted(Yolov5Assigner()(grids["scratch"], targets(corners([face]))).priors.tolist()) == priors


@given(faces=faces)
def test_yolov5_equals_the_rule_written_as_loops(grids, targets, faces):
    wanted, start = [], 0
    for stride, anchors in ANCHORS.items():
        cells = 64 // stride
        for anchor_width, anchor_height in anchors:
            for number, (x, y, width, height) in enumerate(faces):
                if max(width / anchor_width, anchor_width / width, height / anchor_height, anchor_height / height) < 4:
                    column, row = int(x // stride), int(y // stride)
                    lean_x, lean_y = ((value / stride % 1 > 0.5) - (value / stride % 1 < 0.5) for value in (x, y))
                    for at_x, at_y in {(column, row), (column + lean_x, row), (column, row + lean_y)}:
                        if 0 <= at_x < cells and 0 <= at_y < cells:
                            wanted.append((number, start + at_y * cells + at_x))
            start += cells * cells
    assert pairs(Yolov5Assigner()(grids["scratch"], targets(corners(faces)))) == sorted(wanted)


@pytest.mark.parametrize(
    ("face", "priors"),
    [
        ((10, 10, 8, 8), [34]),
        ((10, 10, 20, 20), [16 * row + column for row, column in product((1, 2, 3), repeat=2)]),
        ((24, 24, 28, 28), [85, 86, 101, 102, 256 + 5]),  # from 25.6 to 32 px, both levels
        ((24, 24, 36, 36), [256 + 5]),
    ],
)
def test_nearest_by_hand(grids, targets, face, priors):
    assert sorted(NEAREST(grids["fast"], targets(corners([face]))).priors.tolist()) == priors


@pytest.mark.parametrize(("size", "levels"), [(25, {0}), (26, {0, 1}), (51, {0, 1}), (52, {1})])
def test_nearest_by_default_shares_an_octave_between_levels(grids, targets, size, levels):
    matches = NearestAssigner()(grids["fast"], targets(corners([(24, 24, size, size)])))
    assert {prior // 256 for prior in matches.priors.tolist()} == levels


def test_nearest_gives_a_contested_prior_to_the_nearer_face_of_its_own_picture(grids, targets):
    boxes = corners([(10.25, 10, 4, 4), (10, 10, 4, 4), (10.25, 10, 4, 4)])
    assert pairs(NEAREST(grids["fast"], targets(boxes, images=[0, 0, 1]))) == [(1, 34), (2, 34)]


@given(faces=faces)
def test_nearest_leaves_no_lone_face_out_and_no_prior_shared(grids, targets, faces):
    alone = [set(NEAREST(grids["fast"], targets([box])).priors.tolist()) for box in corners(faces)]
    together = pairs(NEAREST(grids["fast"], targets(corners(faces))))
    assert all(alone)
    assert sorted(prior for _, prior in together) == sorted(set().union(*alone))
    assert all(prior in alone[face] for face, prior in together)
