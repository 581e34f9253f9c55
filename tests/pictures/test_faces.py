import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceyolo.alignment import ARCFACE_TEMPLATE, aligned_crop, similarity_transform
from faceyolo.blurring import blur_boxes
from faceyolo.drawing import CLASS_COLOURS, contact_sheet, draw_faces
from faceyolo.errors import InputError
from faceyolo.faces import Faces

NOISE = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
BLACK = np.zeros_like(NOISE)


def three(landmarks=5):
    boxes = np.array([[10, 40, 110, 160], [150, 50, 200, 110], [250.126, 200, 260, 212]], np.float32)
    points = boxes[:, None, :2] + np.linspace(5, 45, landmarks * 2, dtype=np.float32).reshape(-1, 2)
    return Faces(boxes, np.array([0.9, 0.7, 0.3], np.float32), points, np.array([0, 1, 0]), ("face", "mask"))


@pytest.mark.parametrize(
    ("which", "rows"),
    [(1, [1]), (-1, [2]), (slice(2), [0, 1]), ([2, 0], [2, 0]), (np.array([True, False, True]), [0, 2]), ([], [])],
)
def test_picking(which, rows):
    picked = three()[which]
    assert len(picked) == len(rows) and picked.names == ("face", "mask")
    for field in ("boxes", "scores", "landmarks", "labels"):
        assert np.array_equal(getattr(picked, field), getattr(three(), field)[rows])


def test_iterating_and_bad_shapes():
    assert [face.labels.tolist() for face in three()] == [[0], [1], [0]]
    with pytest.raises(IndexError):
        three()[3]
    with pytest.raises(ValueError, match="expected boxes"):
        Faces(three().boxes, three().scores[:2], three().landmarks, three().labels)


def test_no_faces():
    none = Faces.empty()
    assert not none and none.to_json() == "[]" and len(none[none.scores > 0.5]) == 0
    assert np.array_equal(none.draw(NOISE), NOISE) and np.array_equal(none.blur(NOISE), NOISE)
    assert none.crops(NOISE).shape == (0, 112, 112, 3)


def test_json():
    assert json.loads(three(1)[2].to_json()) == [
        {"box": [250.13, 200, 260, 212], "score": 0.3, "landmarks": [[255.13, 245]], "label": 0, "name": "face"}
    ]


def test_supervision():
    supervision = pytest.importorskip("supervision")
    detections, points = three().to_supervision()
    assert np.array_equal(detections.xyxy, three().boxes) and np.array_equal(points.xy, three().landmarks)
    assert detections["class_name"].tolist() == ["face", "mask", "face"]
    assert supervision.VertexAnnotator().annotate(BLACK.copy(), points).any()
    assert [len(part) for part in Faces.empty().to_supervision()] == [0, 0]
    assert [len(part) for part in three(0).to_supervision()] == [3, 0]


@given(st.floats(-180, 180), st.floats(0.1, 20), st.floats(-500, 500))
def test_a_similarity_is_recovered(angle, scale, shift):
    matrix = cv2.getRotationMatrix2D((shift, 3), angle, scale)
    moved = ARCFACE_TEMPLATE @ matrix[:, :2].T + matrix[:, 2]
    assert similarity_transform(ARCFACE_TEMPLATE, moved) == pytest.approx(matrix, abs=1e-6)


def test_a_face_on_the_template_is_cut_out_unchanged():
    assert np.array_equal(aligned_crop(NOISE, np.add(ARCFACE_TEMPLATE, (30, 50))), NOISE[50:162, 30:142])


@pytest.mark.parametrize("scale", [1.5, 6])
def test_a_tilted_face_lands_on_the_template(scale):
    matrix = cv2.getRotationMatrix2D((0, 0), 35, scale)
    points = (ARCFACE_TEMPLATE - 56) @ matrix[:, :2].T + 400
    image = np.zeros((800, 800, 3), np.uint8)
    cv2.circle(image, np.rint(points[2] * 16).astype(int), round(scale * 64), (255,) * 3, -1, cv2.LINE_AA, 4)
    moments = cv2.moments(aligned_crop(image, points)[..., 0])
    assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] == pytest.approx(ARCFACE_TEMPLATE[2], abs=0.2)


def test_a_big_face_does_not_alias():
    stripes = np.zeros((900, 900, 3), np.uint8)
    stripes[:, ::2] = 255
    assert np.abs(aligned_crop(stripes, ARCFACE_TEMPLATE * 7.3 + 20) - 127.5).max() < 25


@pytest.mark.parametrize("count", [0, 17])
def test_crops_need_five_landmarks(count):
    with pytest.raises(InputError, match=f"five landmarks.*gives {count}"):
        three(count).crops(NOISE)


def test_blur_keeps_nothing_but_sixteen_mean_colours():
    box = np.array([[60.0, 60, 160, 160]])  # with its margin, cells of 35 pixels from (40, 40)
    rearranged = NOISE.copy()
    rearranged[75:110, 75:110] = NOISE[75:110, 75:110][::-1, ::-1]
    blurred = blur_boxes(NOISE, box)
    assert np.array_equal(blurred, blur_boxes(rearranged, box))
    assert blurred[40:180, 40:180].std() < 5
    blurred[40:180, 40:180] = NOISE[40:180, 40:180]
    assert np.array_equal(blurred, NOISE)


def test_blur_keeps_as_little_of_a_small_face():
    box = np.array([[60.0, 60, 80, 80]])  # with its margin, cells of 7 pixels from (56, 56)
    rearranged = NOISE.copy()
    rearranged[63:70, 63:70] = NOISE[63:70, 63:70][::-1, ::-1]
    blurred = blur_boxes(NOISE, box)
    assert np.array_equal(blurred, blur_boxes(rearranged, box))
    assert np.abs(np.diff(blurred[56:84, 56:84].astype(int), axis=1)).max() < 10


def test_blur_hides_tiny_faces_and_those_on_the_border():
    blurred = blur_boxes(NOISE, np.array([[100, 100, 103, 103], [-20, -20, 30, 30], [400, 400, 500, 500.0]]))
    assert np.ptp(blurred[100:103, 100:103], axis=(0, 1)).max() == 0 and blurred[:30, :30].std() < 15


@pytest.mark.parametrize("count", [0, 4, 5, 68])
def test_drawing_marks_boxes_and_any_number_of_points(count):
    faces = three(count)
    drawn = faces.draw(BLACK)
    assert not BLACK.any()
    assert tuple(drawn[100, 10]) == CLASS_COLOURS[0] and drawn[80, 200, 2] > 100
    assert all(drawn[int(y), int(x)].any() for x, y in faces.landmarks[0])


def test_hidden_points_are_not_drawn_and_scores_cover_no_face():
    boxes, points = np.array([[100, 100, 200, 200], [105, 80, 135, 99]]), np.full((2, 1, 2), 150.0)
    assert not draw_faces(BLACK, boxes, landmarks=points, visible=np.zeros((2, 1), bool))[140:160, 140:160].any()
    assert draw_faces(BLACK, boxes[:1], np.ones(1))[85:95, 110:130].any()
    assert not draw_faces(BLACK, boxes, np.ones(2))[85:95, 110:130].any()


def test_contact_sheet():
    sheet = contact_sheet([BLACK, BLACK[:30, :40], BLACK], cell=160)
    assert sheet.shape == (2 * 126 + 6, 2 * 166 + 6, 3)
    assert (sheet[..., 0] == 0).sum() == 2 * 160 * 120 + 30 * 40
