import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from faceyolo import Faces
from faceyolo.inference import nms, postprocess


def faces_at(boxes, scores, labels=None):
    labels = np.zeros(len(scores), int) if labels is None else np.array(labels)
    return Faces(np.float32(boxes), np.float32(scores), np.zeros((len(scores), 0, 2), np.float32), labels, ("a", "b"))


def test_suppression_is_greedy_and_within_a_class():
    # Neighbours have an IoU of 7/13. The third box survives, since the one that overlaps it does not.
    boxes = [[0, 0, 10, 10], [3, 0, 13, 10], [6, 0, 16, 10], [0, 0, 10, 10]]
    faces = faces_at(boxes, [0.9, 0.8, 0.7, 0.6], [0, 0, 0, 1])
    assert postprocess.suppress(faces, 0.5).scores == pytest.approx([0.9, 0.7, 0.6])
    assert len(postprocess.suppress(faces, 0.54)) == 4


@given(st.integers(0, 1000), st.sampled_from([0, 0.1, 0.5, 0.8, 1]), st.sampled_from([1, 16, 512]))
def test_suppression_equals_torchvisions(seed, iou, batch):
    random = np.random.default_rng(seed)
    corners = random.uniform(-30, 60, (300, 2))
    boxes = np.hstack([corners, corners + np.exp(random.uniform(1, 4.5, (300, 2)))])
    faces = faces_at(boxes, random.uniform(0.01, 1, 300), random.integers(0, 2, 300))
    kept = batched_nms(
        torch.tensor(faces.boxes).double() + 30, *map(torch.tensor, (faces.scores.astype(float), faces.labels)), iou
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nms, "BATCH", batch)
        assert np.array_equal(postprocess.suppress(faces, iou).boxes, faces.boxes[np.sort(kept.numpy())])


def test_a_crowd_has_no_cap():
    corners = np.mgrid[:100, :60].reshape(2, -1).T * 12
    boxes = np.hstack([corners, corners + 10])
    assert len(postprocess.suppress(faces_at([*boxes, *boxes + 1], [0.5] * 12_000), 0.5)) == 6000


def test_finishing_sorts_clips_and_drops_what_lies_in_the_padding():
    faces = faces_at([[-5, 2, 8, 30], [2, -9, 8, -1], [1, 1, 3, 3], [np.nan] * 4], [0.5, 0.9, 0.7, 0.8])
    assert postprocess.finish(faces, 10, 20).boxes.tolist() == [[1, 1, 3, 3], [0, 2, 8, 20]]


def test_mirroring_swaps_the_landmarks():
    faces = Faces(np.float32([[1, 2, 4, 6]]), np.ones(1), np.float32([[[2, 3], [3, 4]]]), np.zeros(1, int))
    mirrored = postprocess.mirror(faces, 10, [1, 0])
    assert (mirrored.boxes.tolist(), mirrored.landmarks.tolist()) == ([[6, 2, 9, 6]], [[[7, 4], [8, 3]]])
    assert faces.landmarks.tolist() == [[[2, 3], [3, 4]]]


def test_each_scale_answers_for_its_own_sizes():
    too_large, a_nose, a_child, elsewhere = [0, 0, 300, 300], [90, 90, 130, 130], [20, 20, 60, 60], [400, 0, 440, 40]
    near = faces_at([too_large, a_nose, a_child, elsewhere], [0.99, 0.5, 0.9, 0.3])
    from_afar = faces_at([[10, 10, 290, 290], [400, 0, 445, 45]], [0.8, 0.95])
    from_afar = postprocess.between(from_afar, 128, np.inf)
    assert from_afar.boxes.tolist() == [[10, 10, 290, 290]]
    near = postprocess.between(near, 0, 160)
    assert postprocess.without_parts(near, from_afar).boxes.tolist() == [a_child, elsewhere]
    assert len(postprocess.without_parts(near[:0], from_afar)) == 0
