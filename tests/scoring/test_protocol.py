import shutil
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceyolo.errors import InputError
from faceyolo.evaluation.prediction_files import read_predictions
from faceyolo.evaluation.widerface import GroundTruth, ImageTruth, in_events, load_ground_truth, score_widerface

A, B = [0, 0, 9, 9], [100, 0, 9, 9]
NOWHERE = [500, 500, 9, 9]


def truth(*images):
    """Each image is a list of (box, counted)."""
    return GroundTruth(
        {
            str(index): ImageTruth(
                np.array([box for box, _ in faces], float).reshape(-1, 4),
                np.array([[counted] * 3 for _, counted in faces], bool).reshape(-1, 3),
            )
            for index, faces in enumerate(images)
        }
    )


def hard_ap(ground_truth, *images):
    detections = {str(index): np.array(rows) for index, rows in enumerate(images)}
    return score_widerface(detections, ground_truth).ap["hard"]


@pytest.mark.parametrize(
    ("archive", "expected"),
    [
        ("yolov5n-0.5", [0.9089422451172093, 0.8831624304015452, 0.7465634764893189]),
        ("yolov7-tiny-face", [0.932493263384, 0.912794290989, 0.829720502206]),
    ],
)
def test_equals_the_reference_results(shared, tmp_path, archive, expected):
    with tarfile.open(shared / "data/predictions" / f"{archive}.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    ground_truth = load_ground_truth(shared / "data/ground_truth")
    scores = score_widerface(read_predictions(tmp_path / archive, ground_truth.names), ground_truth)
    assert list(scores.ap.values()) == pytest.approx(expected, abs=1e-9, rel=0)
    assert scores.coverage == "all 3,226 images"


def test_a_second_claim_on_a_face_is_a_false_positive():
    ground_truth = truth([(A, True), (B, True)])
    assert hard_ap(ground_truth, [[*A, 0.9], [*A, 0.8], [*B, 0.7]]) == pytest.approx(1 / 2 + 1 / 2 * 2 / 3)


def test_detections_on_an_uncounted_face_are_dropped():
    assert hard_ap(truth([(A, False), (B, True)]), [[*A, 0.9], [*A, 0.8], [*B, 0.7]]) == 1


def test_a_detection_goes_to_its_best_face_even_if_taken():
    assert hard_ap(truth([(A, True), ([1, 0, 9, 9], True)]), [[*A, 0.9], [*A, 0.8]]) == 0.5


@pytest.mark.parametrize(("width", "expected"), [(4, 1), (3.99, 0), (19, 1), (19.01, 0)])
def test_iou_adds_a_pixel_and_a_half_is_enough(width, expected):
    assert hard_ap(truth([(A, True)]), [[0, 0, width, 9, 0.5]]) == expected


def test_an_image_without_detections_still_adds_its_faces():
    assert hard_ap(truth([(A, True)], [(A, True)]), [[*A, 0.9]], []) == 0.5
    assert hard_ap(truth([(A, True)]), []) == 0


def test_equal_scores_make_one_operating_point():
    assert hard_ap(truth([(A, True), (B, True)]), [[*A, 1], [*B, 1]]) == 1
    assert hard_ap(truth([(A, True)]), [[*NOWHERE, 0.3], [*A, 0.3]]) == 0.5


def test_a_missing_image_is_refused_unless_partial():
    ground_truth, detections = truth([(A, True)], [(A, True)]), {"0": np.array([[*A, 1]])}
    with pytest.raises(InputError, match="the first being 1"):
        score_widerface(detections, ground_truth)
    scores = score_widerface(detections, ground_truth, partial=True)
    assert (scores.ap["easy"], scores.coverage) == (1, "partial, 1 of 2 images")


def plain_ap(images):
    """The protocol in loops, one detection at a time."""

    def iou(first, second):
        sides = [min(first[i] + first[i + 2], second[i] + second[i + 2]) - max(first[i], second[i]) + 1 for i in (0, 1)]
        shared = max(sides[0], 0) * max(sides[1], 0)
        return shared / (sum((box[2] + 1) * (box[3] + 1) for box in (first, second)) - shared)

    outcomes = []
    for faces, rows in images:
        taken = set()
        for *box, score in sorted(rows, key=lambda row: -row[4]) if faces else []:
            overlaps = [iou(box, face) for face, _ in faces]
            best = overlaps.index(max(overlaps))
            if overlaps[best] < 0.5:
                outcomes.append((score, False))
            elif faces[best][1]:
                outcomes.append((score, best not in taken))
                taken.add(best)
    total = max(1, sum(counted for faces, _ in images for _, counted in faces))
    points = [(0, 0)]
    for level in sorted({score for score, _ in outcomes}, reverse=True):
        hits = [hit for score, hit in outcomes if score >= level]
        points.append((sum(hits) / total, sum(hits) / len(hits)))
    return sum((points[i][0] - points[i - 1][0]) * max(p for _, p in points[i:]) for i in range(1, len(points)))


BOX = [st.integers(-3, 3), st.integers(0, 2), st.integers(0, 7), st.integers(3, 6)]
FACES = st.lists(st.tuples(st.tuples(*BOX), st.booleans()), max_size=5)
ROWS = st.lists(st.tuples(*BOX, st.integers(-20, 20)), max_size=8)


@settings(max_examples=150)
@given(st.lists(st.tuples(FACES, ROWS), min_size=1, max_size=3))
def test_equals_a_plain_scorer_on_unsorted_rows(images):
    faces, rows = zip(*images, strict=True)
    assert hard_ap(truth(*faces), *rows) == pytest.approx(plain_ap(images))


def test_events_are_told_by_their_number():
    assert [in_events("10--People/a_1", events) for events in ("all", "even", "odd")] == [True, True, False]
    with pytest.raises(InputError, match="numbered event"):
        in_events("mine/a", "even")


@pytest.mark.parametrize("content", [None, b"", b"<html>Not found</html>" * 20, "cut"])
def test_bad_ground_truth_is_named(cartoon_wider, tmp_path, content):
    folder = shutil.copytree(cartoon_wider / "ground_truth", tmp_path / "truth")
    path = folder / "wider_medium_val.mat"
    if content is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:300] if content == "cut" else content)
    with pytest.raises(InputError, match=path.name):
        load_ground_truth(folder)
