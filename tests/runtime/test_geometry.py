import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceyolo.geometry import GREY, Letterbox, resize

sizes = st.tuples(st.integers(1, 5000), st.integers(1, 5000))


def test_hand_worked_letterbox():
    letterbox = Letterbox.fit((1024, 683), 640, 64)
    assert (letterbox.resized, letterbox.canvas, letterbox.offset) == ((640, 427), (640, 448), (0, 10))
    assert letterbox.to_source(np.array([[0, 10, 320, 437]])).tolist() == [[0, 0, 512, 683]]
    canvas = letterbox.apply(np.zeros((683, 1024, 3), np.uint8))
    assert canvas[:, 0, 0].tolist() == [GREY] * 10 + [0] * 427 + [GREY] * 11


def test_a_fixed_canvas_is_filled_along_one_side():
    letterbox = Letterbox.into((100, 100), (640, 320))
    assert (letterbox.resized, letterbox.offset) == ((320, 320), (160, 0))


@given(sizes, st.integers(1, 2000), st.sampled_from([1, 32, 64]))
def test_padding_is_the_least_possible_and_the_inverse_is_exact(source, long_side, multiple):
    letterbox = Letterbox.fit(source, long_side, multiple)
    assert max(letterbox.resized) == long_side
    for resized, canvas in zip(letterbox.resized, letterbox.canvas, strict=True):
        assert canvas % multiple == 0 and 0 <= canvas - resized < multiple
    points = np.random.default_rng(0).uniform(0, letterbox.canvas, (7, 5, 2))
    assert letterbox.to_canvas(letterbox.to_source(points)) == pytest.approx(points, abs=1e-3)


@given(st.tuples(st.integers(100, 900), st.integers(100, 900)), st.integers(90, 400))
def test_coordinates_follow_the_pixels(source, long_side):
    letterbox = Letterbox.fit(source, long_side, 32)
    center = np.array(source) * [0.45, 0.55]
    x, y = (np.exp(-(((np.arange(n) + 0.5 - c) / (n / 8)) ** 2)) for n, c in zip(source, center, strict=True))
    blob = np.dstack([(GREY + 140 * np.outer(y, x)).astype(np.float32)] * 3)
    mass = letterbox.apply(blob)[..., 0] - GREY
    found = [np.average(np.arange(len(line)) + 0.5, weights=line) for line in (mass.sum(0), mass.sum(1))]
    assert found == pytest.approx(letterbox.to_canvas(center), abs=0.02)


def test_fine_detail_does_not_alias():
    noise = np.random.default_rng(0).integers(0, 256, (1500, 2001), np.uint8)
    # A true mean of 10 x 10 pixels has a deviation of 7.4; plain bilinear sampling leaves about 45.
    assert resize(noise, (200, 150)).std() < 13


def test_no_landmarks_and_no_faces():
    letterbox = Letterbox.fit((20, 4000), 640, 32)
    assert letterbox.to_source(np.zeros((3, 0, 2))).shape == (3, 0, 2)
    assert letterbox.to_source(np.zeros((0, 4))).shape == (0, 4)
