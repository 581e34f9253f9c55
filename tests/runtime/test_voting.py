import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceyolo import FaceDetector, Faces
from faceyolo.inference import voting
from faceyolo.inference.nms import centred_in
from faceyolo.inference.torch_backend import TorchBackend


def squares(lefts, scores, labels=None):
    boxes = np.float32([[left, 0, left + 20, 20] for left in lefts])
    labels = np.array(labels or [0] * len(lefts))
    return Faces(boxes, np.float32(scores), boxes[:, None, :2].copy(), labels, ("a", "b"))


def scattered(seed, count=200):
    random = np.random.default_rng(seed)
    corners = random.uniform(-20, 60, (count, 2))
    boxes = np.float32(np.hstack([corners, corners + random.uniform(15, 30, (count, 2))]))
    return Faces(boxes, random.random(count, np.float32), np.zeros((count, 0, 2)), random.integers(0, 2, count))


def test_votes_by_hand():
    # The winner; half a vote; too weak; suppressed but too far off to vote; of another class.
    faces = voting.vote(squares([0, 3, 1, 8, 2], [0.8, 0.64, 0.4, 0.7, 0.55], [0, 0, 0, 0, 1]), conf=0.5, iou=0.4)
    assert faces.boxes == pytest.approx(np.array([[1, 0, 21, 20]]))
    assert faces.scores == pytest.approx([0.8 * (1 - 0.2 * 3.5 / 4)])
    assert faces.landmarks.tolist() == [[[0, 0]]] and faces.names == ("a", "b")


def test_full_support_keeps_the_score_and_a_lone_box_loses_a_fifth():
    faces = voting.vote(squares([0] * 9 + [100], [0.7] * 10), conf=0.5, iou=0.4)
    assert faces.scores == pytest.approx([0.7, 0.56])
    assert len(voting.vote(squares([0], [0.7]), conf=0.6, iou=0.4)) == 0
    assert len(voting.vote(squares([0], [0.5]), conf=0.6, iou=0.4)) == 0


def test_winners_that_their_voters_draw_together_become_one():
    faces = voting.vote(squares([0, 10, 5, 5, 5, 5], [0.8, 0.79] + [0.78] * 4), conf=0.5, iou=0.4)
    assert faces.boxes[:, 0] == pytest.approx([3.95], abs=0.02)


@given(st.integers(0, 1000), st.floats(0, 1, width=32))
def test_a_threshold_only_filters_the_faces_of_a_lower_one(seed, conf):
    candidates = scattered(seed)
    everything = voting.vote(candidates, 0, 0.4)
    found = voting.vote(candidates[candidates.scores > voting.lowest_candidate(conf)], conf, 0.4)
    expected = everything[everything.scores > conf]
    assert found.scores == pytest.approx(expected.scores) and found.boxes == pytest.approx(expected.boxes, abs=1e-3)


@given(st.integers(0, 1000), st.integers(0, 30), st.integers(0, 30))
def test_centres_in_frames_are_those_of_all_pairs(seed, frame_count, box_count):
    frames, boxes = scattered(seed, frame_count).boxes, scattered(seed + 1, box_count).boxes
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    inside = ((centres > frames[:, None, :2]) & (centres < frames[:, None, 2:])).all(2)
    assert sorted(map(list, zip(*centred_in(frames, boxes), strict=True))) == np.argwhere(inside).tolist()


@pytest.mark.parametrize(("vote", "nms", "lefts"), [(True, True, [1]), (False, True, [0]), (True, False, [0, 3])])
def test_the_model_asks_for_votes_and_they_need_nms(untrained, monkeypatch, vote, nms, lefts):
    found = squares([0, 3, 40], [0.8, 0.64, 0.55])
    monkeypatch.setattr(TorchBackend, "candidates", lambda self, canvas, conf, one_core: found[found.scores > conf])
    detector = FaceDetector(untrained(vote=vote, refiner=None), img_size=0, conf=0.6, nms=nms)
    assert detector(np.zeros((64, 64, 3), np.uint8)).boxes[:, 0] == pytest.approx(lefts)
