"""Pictures whose faces are painted marks: after any augmentation, the labels must still lie on them."""

import cv2
import numpy as np
import pytest
from PIL import Image

from faceyolo.config.recipe import Recipe
from faceyolo.data import augment
from faceyolo.data.crops import CropSampler
from faceyolo.data.mosaic import MosaicSampler
from faceyolo.data.records import Annotations, LabelledImage
from faceyolo.images import image_size

FLIP_ORDER = [1, 0, 2]
OFFSETS = np.array([[-0.4, -0.3], [0.4, -0.3], [0, 0.45]])  # in radii; painted red, green and blue on a white disc
NO_COLOUR = {"hsv_h": 0, "hsv_s": 0, "hsv_v": 0, "grey_share": 0}
UNDO_ORIENTATION = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90"}
UNDO_ORIENTATION |= {7: "TRANSVERSE", 8: "ROTATE_270"}


def faces_of(boxes, landmarks):
    boxes, landmarks = np.array(boxes, np.float32), np.array(landmarks, np.float32)
    visible = np.ones(landmarks.shape[:2], bool)
    return Annotations(boxes, np.zeros(len(boxes), np.int64), landmarks, visible, np.zeros(len(boxes), bool))


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Eight pictures, stored under the eight EXIF orientations."""
    folder, rng, images = tmp_path_factory.mktemp("marked"), np.random.default_rng(0), []
    for orientation in range(1, 9):
        (width, height), radius = rng.integers(260, 340, 2), rng.integers(55, 75)
        center = rng.uniform(radius + 25, (width - radius - 25, height - radius - 25))
        points = center + radius * OFFSETS
        grid = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5
        pixels = np.zeros((height, width, 3), np.uint8)
        pixels[np.linalg.norm(grid - center, axis=-1) < radius] = 255
        for point, colour in zip(points, 255 * np.eye(3), strict=True):
            pixels[np.linalg.norm(grid - point, axis=-1) < 0.2 * radius] = colour
        picture, exif, path = Image.fromarray(pixels), Image.Exif(), folder / f"{orientation}.jpg"
        exif[0x0112] = orientation
        if orientation > 1:
            picture = picture.transpose(Image.Transpose[UNDO_ORIENTATION[orientation]])
        picture.save(path, exif=exif, quality=98, subsampling=0)
        images.append(
            LabelledImage(path, *image_size(path), faces_of([[*center - radius, *center + radius]], [points]))
        )
    return images


def whole_faces(sampler, steps, smallest=24):
    """(picture, box, landmarks) of each face that is large enough to check and was not cut."""
    found = []
    for step in range(steps):
        images, targets, _ = sampler[step]
        assert (targets.boxes >= 0).all() and (targets.boxes[:, 2:].numpy() <= images.shape[2:0:-1]).all()
        for image, box, points, visible in zip(
            targets.images, targets.boxes, targets.landmarks, targets.visible, strict=True
        ):
            inside = box.min() > 0 and (box[2:].numpy() < images.shape[2:0:-1]).all()
            if inside and visible.all() and (box[2:] - box[:2]).min() > smallest:
                found.append((images[image].numpy(), box.numpy(), points.numpy()))
    assert len(found) >= 10
    return found


def assert_landmarks_on_marks(picture, points):
    colours = np.array([picture[int(y), int(x)] for x, y in points], int)
    (ax, ay), (bx, by) = points[1:] - points[0]
    assert ax * by > ay * bx, "a mirror image keeps the left eye on the left"
    assert sorted(colours.argmax(1)[:2]) == [0, 1] and colours[2].argmax() == 2
    assert (np.ptp(colours, axis=1) > 120).all()


MOSAICS = {
    "letterbox": {"mosaic": 0},
    "mosaic": {"mosaic": 1},
    "flips": {"flipud": 0.5},
    "turns": {"degrees": 180, "shear": 10},
    "perspective": {"perspective": 0.001},
    "strong perspective": {"perspective": 0.001, "img_size": 800, "mosaic": 1, "scale": 0.7},
    "rect": {"rect": True},
    "multi-scale": {"multi_scale": (0.7, 1.5)},
}


@pytest.mark.parametrize("changes", MOSAICS.values(), ids=MOSAICS)
def test_mosaic_landmarks_stay_on_their_marks(marked, changes):
    recipe = Recipe(**{"img_size": 160, "batch_size": 4} | NO_COLOUR | changes)
    sampler = MosaicSampler(marked, recipe, stride=16, flip_order=FLIP_ORDER, cache_bytes=10**8)
    for picture, _, points in whole_faces(sampler, 24):
        assert_landmarks_on_marks(picture, points)


@pytest.mark.parametrize("framed_share", [0, 1])
def test_crop_landmarks_stay_on_their_marks(marked, framed_share):
    changes = {"img_size": 160, "sheet_size": 160, "sheet_grids": [1, 2], "flipud": 0.5, "tilt_share": 0.5}
    changes["framed_share"] = framed_share
    sampler = CropSampler(marked, Recipe(batch_size=4, **NO_COLOUR, **changes), stride=16, flip_order=FLIP_ORDER)
    for picture, _, points in whole_faces(sampler, 10):
        assert_landmarks_on_marks(picture, points)


@pytest.mark.parametrize("sampler_class", [MosaicSampler, CropSampler])
def test_boxes_hug_their_discs_to_a_pixel_and_marks_are_centred(marked, sampler_class):
    changes = {"img_size": 160, "sheet_size": 160, "sheet_grids": [1], "closeup_every": 0, "degrees": 45, "mosaic": 1}
    sampler = sampler_class(marked, Recipe(batch_size=4, **NO_COLOUR, **changes), stride=16, flip_order=FLIP_ORDER)
    shifts = []
    for picture, box, points in whole_faces(sampler, 16):
        _, parts, extents, _ = cv2.connectedComponentsWithStats((picture.max(2) > 135).astype(np.uint8))
        part = parts[int(points[2, 1]), int(points[2, 0])]
        left, top, width, height, _ = extents[part]
        assert [left, top, left + width, top + height] == pytest.approx(box, abs=1.2)
        blueness = (parts == part) * (picture[..., 2].astype(float) - picture[..., :2].max(2)).clip(0)
        moments = cv2.moments(blueness)
        shifts.append(np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5 - points[2])
    assert np.abs(shifts).mean() < 0.15


def test_mixup_keeps_the_faces_of_both_mosaics(marked):
    def sampler(mixup):
        recipe = Recipe(img_size=160, batch_size=4, mosaic=1, mixup=mixup, **NO_COLOUR)
        return MosaicSampler(marked, recipe, stride=16, flip_order=FLIP_ORDER, cache_bytes=10**8)

    plain, mixed = whole_faces(sampler(0), 16), whole_faces(sampler(1), 16)
    assert len(mixed) > 1.4 * len(plain)
    blues = np.array([picture[int(points[2, 1]), int(points[2, 0])] for picture, _, points in mixed], int)
    assert np.quantile(blues[:, 2] - blues[:, :2].max(1), 0.1) > 60  # about half of the mark's colour


@pytest.mark.parametrize(
    ("matrix", "box", "landmarks"),
    [
        (augment.shift(100, 0) @ augment.stretch(-1, 1), [70, 20, 90, 60], [[75, 30], [85, 31], [80, 50]]),
        (augment.shift(0, 100) @ augment.stretch(1, -1), [10, 40, 30, 80], [[25, 70], [15, 69], [20, 50]]),
        (augment.shift(100, 0) @ augment.turn(90), [40, 10, 80, 30], [[69, 15], [70, 25], [50, 20]]),
    ],
    ids=["a mirror swaps", "so does a vertical flip", "a turn does not"],
)
def test_moving_faces_by_hand(matrix, box, landmarks):
    moved = augment.move_faces(faces_of([[10, 20, 30, 60]], [[[15, 31], [25, 30], [20, 50]]]), matrix, FLIP_ORDER)
    np.testing.assert_allclose(moved.boxes, [box], atol=1e-4)
    np.testing.assert_allclose(moved.landmarks, [landmarks], atol=1e-4)


def test_clipping_hides_landmarks_outside_but_not_at_zero():
    faces, shares = augment.clip_faces(faces_of([[-10, 0, 10, 20]], [[[-1, 5], [0, 0], [5, 5]]]), (0, 0, 64, 64))
    assert (faces.boxes.tolist(), shares.tolist()) == ([[0, 0, 10, 20]], [0.5])
    assert faces.visible.tolist() == [[False, True, True]]


def test_a_framed_crop_is_its_face_on_grey(marked):
    changes = {"sheet_size": 160, "sheet_grids": [1], "crop_face_range": (0.4, 0.4), "closeup_every": 0}
    recipe = Recipe(batch_size=4, img_size=160, framed_share=1, background_share=0, **changes)
    sheets, labels = CropSampler(marked, recipe, stride=16, flip_order=FLIP_ORDER).compose(0, np.random.default_rng(0))
    outside = np.ones((160, 160), bool)
    outside[26:134, 26:134] = False  # a face of 64 px fills at least 0.6 of its frame
    assert (sheets[:, outside] == 114).all()
    assert all(len(faces) == 1 and 26 <= faces.boxes.min() <= faces.boxes.max() <= 134 for faces in labels)


def test_haze_lowers_contrast_by_at_most_its_share():
    contrasts, rng = [], np.random.default_rng(0)
    for _ in range(100):
        canvas = np.array([[[0] * 3, [200] * 3]], np.uint8)
        augment.recolour_to_rgb(canvas, Recipe(**NO_COLOUR, haze=0.5), rng)
        contrasts.append(int(canvas[0, 1, 0]) - int(canvas[0, 0, 0]))
    assert 99 <= min(contrasts) < 130 and np.median(contrasts) > 180


def test_recolouring_gives_rgb_and_keeps_grey_grey():
    def recoloured(**changes):
        canvas = np.array([[[10, 20, 200], [100, 100, 100]]], np.uint8)
        augment.recolour_to_rgb(canvas, Recipe(**NO_COLOUR | changes), np.random.default_rng(1))
        return canvas[0].tolist()

    assert recoloured() == [[200, 20, 10], [100] * 3]
    assert recoloured(grey_share=1) == [[73] * 3, [100] * 3]  # 0.299 × 200 + 0.587 × 20 + 0.114 × 10
    colour, grey = recoloured(hsv_h=0.5, hsv_s=0.7)
    assert colour != [200, 20, 10] and grey == [100] * 3
