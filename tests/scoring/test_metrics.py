from dataclasses import replace

import numpy as np
import pytest

from faceyolo.data.records import Annotations
from faceyolo.evaluation.metrics import landmark_errors, score_detections

A, B, C = ([left, 0, left + 100, 100] for left in (0, 200, 400))
NOWHERE = [900, 900, 950, 950]


def labelled(boxes, labels=None, ignored=None):
    count = len(boxes)
    return Annotations(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(labels or [0] * count, np.int64),
        np.zeros((count, 2, 2), np.float32),
        np.zeros((count, 2), bool),
        np.array(ignored or [False] * count, bool),
    )


def test_hand_worked_precision_recall_and_map(make_faces):
    found = make_faces([A, NOWHERE, B, NOWHERE], [0.9, 0.8, 0.7, 0.6])
    metrics = score_detections([found], [labelled([A, B, C])], 1)
    assert (metrics.precision, metrics.recall) == pytest.approx((2 / 3, 2 / 3))
    assert [metrics.map50, metrics.map] == pytest.approx([(34 + 33 * 2 / 3) / 101] * 2)
    assert metrics.landmark_error is None


def test_map_averages_over_iou_thresholds(make_faces):
    metrics = score_detections([make_faces([[0, 0, 72, 100]], [0.9])], [labelled([A])], 1)
    assert (metrics.map50, metrics.map) == pytest.approx((1, 0.5))


def test_a_crowd_is_not_capped(make_faces):
    boxes = [[20 * index, 0, 20 * index + 10, 10] for index in range(1200)]
    metrics = score_detections([make_faces(boxes, np.linspace(0.1, 0.9, 1200))], [labelled(boxes)], 1)
    assert (metrics.recall, metrics.map) == pytest.approx((1, 1))


def test_ignored_boxes_are_neither_face_nor_background(make_faces):
    truth = labelled([A, B, C], ignored=[False, True, True])
    metrics = score_detections([make_faces([B, B, A], [0.9, 0.8, 0.7])], [truth], 1)
    assert (metrics.precision, metrics.recall, metrics.map) == pytest.approx((1, 1, 1))


def test_classes_are_scored_apart_and_one_without_labels_is_left_out(make_faces):
    found = make_faces([A, B], [0.9, 0.8], labels=[0, 1])
    metrics = score_detections([found], [labelled([A, B], labels=[0, 2])], 3)
    assert {label: scores.map50 for label, scores in metrics.per_class.items()} == pytest.approx({0: 1, 2: 0})
    assert (metrics.map50, metrics.recall) == pytest.approx((0.5, 0.5))


def test_a_detection_in_a_background_picture_is_false(make_faces):
    metrics = score_detections([make_faces([A], [0.9]), make_faces([A], [0.5])], [labelled([]), labelled([A])], 1)
    assert (metrics.precision, metrics.recall) == pytest.approx((0.5, 1))


def test_nothing_found_or_nothing_labelled_scores_zero(make_faces):
    for predicted, labels in [
        ([make_faces([], [])], [labelled([A])]),
        ([make_faces([A], [1])], [labelled([])]),
        ([], []),
    ]:
        metrics = score_detections(predicted, labels, 1)
        assert (metrics.precision, metrics.recall, metrics.map50, metrics.map) == (0, 0, 0, 0)


def test_landmark_error_is_of_the_best_match_and_labelled_points_only(make_faces):
    wide = [0, 0, 200, 50]
    truth = replace(labelled([wide, C]), visible=np.array([[True, False], [True, True]]))
    found = make_faces([wide, wide], [0.5, 0.9], landmarks=[[[60, 80], [0, 0]], [[3, 4], [70, 70]]])
    np.testing.assert_allclose(landmark_errors([found], [truth]), [[5, np.nan]])
    assert score_detections([found], [truth], 1).landmark_error == pytest.approx(5)
    assert score_detections([make_faces([wide], [0.9])], [truth], 1).landmark_error is None
