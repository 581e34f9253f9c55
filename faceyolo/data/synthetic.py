"""A small generated set of cartoon faces in WIDER's layout, for the demo and for tests."""

from pathlib import Path

import cv2
import numpy as np
from scipy.io import savemat

from faceyolo.data.formats.table import corner_and_size
from faceyolo.data.formats.wider import format_official, format_retinaface
from faceyolo.data.records import Annotations, LabelledImage
from faceyolo.data.sources import official_list
from faceyolo.images import write_image

EVENTS = ("0--Cartoon_Party", "1--Cartoon_Meeting")
SHAPES = ((256, 256), (192, 256), (256, 192), (224, 256))  # height, width
FACE_HEIGHTS = (16, 120)
SUBSET_HEIGHTS = {"easy": 48, "medium": 28, "hard": 0}  # the smallest face that counts
# Eyes, nose and mouth corners, in half widths and half heights from the centre of the head.
FEATURES = np.array([[-0.42, -0.25], [0.42, -0.25], [0.0, 0.12], [-0.36, 0.48], [0.36, 0.48]])
DARK_SKIN, LIGHT_SKIN = np.array([70, 105, 160]), np.array([185, 215, 250])
_SHIFT = 4  # OpenCV draws in sixteenths of a pixel


def write_synthetic_wider(folder: str | Path, train: int = 256, val: int = 32, seed: int = 0) -> Path:
    """Write pictures, label.txt, the official lists and the ground truth under `folder`, and return it."""
    folder = Path(folder)
    for number, (split, count) in enumerate({"train": train, "val": val}.items()):
        if not count:
            continue
        random = np.random.default_rng([seed, number])
        images = {}
        for index in range(count):
            event = EVENTS[index % len(EVENTS)]
            name = f"{event}/{event.replace('--', '_')}_{split}_{index}.jpg"
            pixels, faces = draw_scene(random)
            height, width = pixels.shape[:2]
            images[name] = LabelledImage(folder / f"WIDER_{split}/images" / name, width, height, faces)
            write_image(images[name].path, pixels)
        (folder / f"WIDER_{split}/label.txt").write_text(format_retinaface(images))
        official_list(folder, split).parent.mkdir(exist_ok=True)
        official_list(folder, split).write_text(format_official(images))
        if split == "val":
            _write_ground_truth(folder / "ground_truth", list(images.values()))
    return folder


def draw_scene(random: np.random.Generator) -> tuple[np.ndarray, Annotations]:
    """A BGR picture of one to five faces that do not overlap, among shapes that are not faces."""
    height, width = SHAPES[random.integers(len(SHAPES))]
    colours = random.integers(30, 226, (3, 3, 3), np.uint8)
    pixels = cv2.resize(colours, (width, height), interpolation=cv2.INTER_LINEAR)
    for _ in range(random.integers(3, 8)):
        corner, size, colour = random.uniform(0, (width, height)), random.uniform(4, 40, 2), random.uniform(0, 255, 3)
        if random.random() < 0.5:
            _ellipse(pixels, corner, size, random.uniform(0, 180), colour)
        else:
            cv2.rectangle(
                pixels, corner.astype(int).tolist(), (corner + size).astype(int).tolist(), colour.tolist(), -1
            )

    faces, placed = Annotations.blank(int(random.integers(1, 6)), len(FEATURES)), 0
    smallest, largest = np.log(FACE_HEIGHTS)
    for face_height in np.sort(np.exp(random.uniform(smallest, largest, len(faces))))[::-1]:
        radii = face_height / 2 * np.array([random.uniform(0.74, 0.9), 1])
        for centre in random.uniform(radii[1] + 1, np.array([width, height]) - radii[1] - 1, (8, 2)):
            boxes = faces.boxes[:placed]
            if not ((centre - radii[1] < boxes[:, 2:]) & (centre + radii[1] > boxes[:, :2])).all(1).any():
                faces.boxes[placed], faces.landmarks[placed] = _draw_face(pixels, centre, radii, random)
                placed += 1
                break
    faces.visible[:] = True
    return cv2.add(pixels, random.integers(0, 10, pixels.shape, np.uint8)), faces[:placed]


def _draw_face(
    pixels: np.ndarray, centre: np.ndarray, radii: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw one head and return its box, in whole pixels as WIDER's are, and its landmarks."""
    degrees = random.uniform(-20, 20)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    axes = np.array([[cos, sin], [-sin, cos]]) * radii[:, None]
    gaze = random.uniform(-0.1, 0.1, 2)
    points = centre + (FEATURES * random.uniform(0.9, 1.1, 2) + gaze) @ axes
    skin = DARK_SKIN + random.random() * (LIGHT_SKIN - DARK_SKIN)

    _ellipse(pixels, centre, radii, degrees, random.uniform(10, 70, 3))  # hair and outline
    _ellipse(pixels, centre + 0.07 * axes[1], radii * (0.92, 0.88), degrees, skin)
    for eye in points[:2]:
        _ellipse(pixels, eye, radii * (0.22, 0.13), degrees, np.full(3, 250))
        _ellipse(pixels, eye, radii[[0, 0]] * 0.1, 0, random.uniform(0, 60, 3))
    _ellipse(pixels, points[2], radii * (0.1, 0.09), degrees, skin * 0.65)
    mouth = np.array([np.linalg.norm(points[4] - points[3]) / 2, radii[1] * random.uniform(0.05, 0.13)])
    _ellipse(pixels, points[3:].mean(0), mouth, degrees, np.array([50, 40, random.uniform(130, 210)]))
    reach = np.linalg.norm(axes, axis=0)
    return np.concatenate([centre - reach, centre + reach]).round(), points


def _ellipse(pixels: np.ndarray, centre: np.ndarray, radii: np.ndarray, degrees: float, colour: np.ndarray) -> None:
    # OpenCV's coordinates are those of pixel centres; ours are those of pixel corners.
    fixed_centre, fixed_radii = (np.array([centre - 0.5, radii - 0.5]).clip(0) * 2**_SHIFT).astype(int).tolist()
    cv2.ellipse(pixels, fixed_centre, fixed_radii, degrees, 0, 360, colour.tolist(), -1, cv2.LINE_AA, _SHIFT)


def _write_ground_truth(folder: Path, images: list[LabelledImage]) -> None:
    events = {event: [image for image in images if image.path.parent.name == event] for event in EVENTS[: len(images)]}
    boxes = [[corner_and_size(image.faces.boxes).astype(np.int32) for image in event] for event in events.values()]
    shared = {
        "event_list": _cells(list(events)),
        "file_list": _cells([_cells([image.path.stem for image in event]) for event in events.values()]),
        "face_bbx_list": _cells([_cells(event) for event in boxes]),
    }
    folder.mkdir(exist_ok=True)
    savemat(folder / "wider_face_val.mat", shared)
    for subset, smallest in SUBSET_HEIGHTS.items():
        counted = [[np.flatnonzero(faces[:, 3] >= smallest)[:, None] + 1 for faces in event] for event in boxes]
        savemat(folder / f"wider_{subset}_val.mat", shared | {"gt_list": _cells([_cells(event) for event in counted])})


def _cells(items: list) -> np.ndarray:
    """A MATLAB cell column."""
    cells = np.empty((len(items), 1), object)
    for index, item in enumerate(items):
        cells[index, 0] = item
    return cells
