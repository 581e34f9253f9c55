"""What WIDER FACE's AP does not show: close-ups, tilted heads, pictures without people, and which threshold to use."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from peers import Peer
from validation_photos import Detect, evenly_spaced, validation_photos

from faceyolo.cli.parser import Parser, within
from faceyolo.errors import InputError
from faceyolo.evaluation import SCORING_CONF
from faceyolo.evaluation.metrics import best_f1
from faceyolo.evaluation.overlap import box_iou
from faceyolo.evaluation.prediction_files import prediction_rows
from faceyolo.evaluation.widerface import (
    BOXES_FILE,
    GroundTruth,
    find_ground_truth,
    in_events,
    load_ground_truth,
    read_cells,
    score_widerface,
)
from faceyolo.faces import Faces
from faceyolo.geometry import GREY
from faceyolo.images import IMAGE_SUFFIXES, image_size, read_image
from faceyolo.inference.detector import FaceDetector

MIN_FACE = 100  # pixels, on the shorter side
CLOSE_UP_FILL = 0.9  # of the frame, by the face's longer side
PORTRAIT_FILL = 0.4
TILT = 45
MIN_IOU = 0.3
MAX_EYE_LINE_ERROR = 20  # degrees
MAX_LANDMARK_SHIFT = 0.1  # mean distance, in face sizes
SAMPLES_WITHOUT_PEOPLE = {
    "sklearn": "datasets/images/china.jpg datasets/images/flower.jpg",
    "skimage": "data/brick.png data/coffee.png data/grass.png data/gravel.png data/hubble_deep_field.jpg "
    "data/moon.png data/motorcycle_left.png data/page.png data/rocket.jpg",
}


class Head(NamedTuple):
    photo: Path
    centre: np.ndarray  # x, y
    size: np.ndarray  # width, height

    def framed(self, photo: np.ndarray, fill: float, degrees: float = 0) -> np.ndarray:
        """A square about the face, which takes up `fill` of its side, turned anticlockwise."""
        side = round(self.size.max() / fill)
        warp = cv2.getRotationMatrix2D((self.centre - 0.5).tolist(), degrees, 1)
        warp[:, 2] += side / 2 - self.centre
        return cv2.warpAffine(photo, warp, (side, side), borderValue=(GREY,) * 3)


class Sighting(NamedTuple):
    """The detection at the middle of a portrait, with its landmarks turned back upright, in face sizes."""

    score: float
    points: np.ndarray  # [K, 2]


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=Path("data/widerface"), help="WIDER FACE folder (default: %(default)s)")
    model = parser.add_mutually_exclusive_group()
    model.add_argument("--weights", help="a checkpoint or an ONNX file from export.py (default: the shipped model)")
    model.add_argument("--peer", type=Path, help="a YuNet or SCRFD file to check instead")
    add("--conf", nargs="+", type=within(float, SCORING_CONF, 1), help="thresholds to report (default: the model's)")
    add("--events", choices=("all", "even", "odd"), default="all", help="choose settings on even, and report on odd")
    add("--faces", type=within(int, 0), default=200, help="faces for close-ups and tilts (default: %(default)s)")
    add("--photos", type=within(int, 0), default=200, help="photos for precision and recall (default: %(default)s)")
    add("--no-people", type=Path, help="a folder of pictures without faces")
    add("--device", help="cpu, or a GPU such as 0 (default: the first GPU if there is one)")
    add("--backend", default="auto", help="auto, onnx or torch")
    return parser.parse_args(argv)


def find_heads(photos: dict[str, Path], labels: Path) -> list[Head]:
    """Each photo's largest face that WIDER marks as valid, uncovered and in a typical pose.

    It must be big enough, and its close-up must lie inside the photo and touch no other face.
    """
    boxes = read_cells(labels, "face_bbx_list", columns=4)
    marks = [read_cells(labels, f"{kind}_label_list", columns=1) for kind in ("invalid", "occlusion", "pose")]
    heads = []
    for name, photo in photos.items():
        sizes = boxes[name][:, 2:]
        centres = boxes[name][:, :2] + sizes / 2
        sides = sizes.min(axis=1) * ~np.hstack([mark[name] for mark in marks]).any(axis=1)
        if sides.max(initial=0) >= MIN_FACE:
            centre, size = centres[sides.argmax()], sizes[sides.argmax()]
            reach = size.max() / CLOSE_UP_FILL / 2
            in_frame = (np.abs(centres - centre) < sizes / 2 + reach).all(axis=1)
            if in_frame.sum() == 1 and min(*centre, *(image_size(photo) - centre)) >= reach:
                heads.append(Head(photo, centre, size))
    return heads


def is_one_close_up(faces: Faces, side: int) -> bool:
    return len(faces) == 1 and float(box_iou(faces.boxes[0], np.array([0, 0, side, side]))) > MIN_IOU


def sight(detect: Detect, head: Head, photo: np.ndarray, degrees: float) -> Sighting | None:
    portrait = head.framed(photo, PORTRAIT_FILL, degrees)
    faces, middle = detect(portrait), len(portrait) / 2
    faces = faces[box_iou(faces.boxes, middle + np.concatenate([-head.size, head.size]) / 2) > MIN_IOU]
    if not len(faces):
        return None
    turn_back = cv2.getRotationMatrix2D((0, 0), -degrees, 1 / np.sqrt(head.size.prod()))[:, :2]
    return Sighting(faces.scores[0], (faces.landmarks[0] - middle) @ turn_back.T)


def judge_tilt(upright: Sighting | None, tilted: Sighting | None, conf: float) -> tuple[bool, bool, bool]:
    """Whether the tilted face was found; with its eye line turned along; and with its points where they are upright."""
    if tilted is None or tilted.score <= conf:
        return False, False, False
    if upright is None or len(tilted.points) < 2:
        return True, False, False
    before, after = (complex(*(points[1] - points[0])) for points in (upright.points, tilted.points))
    turned = before * after != 0 and abs(np.angle(after / before, deg=True)) <= MAX_EYE_LINE_ERROR
    shift = np.linalg.norm(tilted.points - upright.points, axis=1).mean()
    return True, bool(turned), bool(turned and shift <= MAX_LANDMARK_SHIFT)


def check_heads(detect: Detect, heads: Sequence[Head], thresholds: Sequence[float]) -> dict[str, list[str]]:
    close_ups, tilts = [], []
    for head in tqdm(heads, "close-ups and tilts", unit="face", disable=None):
        photo = read_image(head.photo)
        close_up = head.framed(photo, CLOSE_UP_FILL)
        faces = detect(close_up)
        close_ups.append([is_one_close_up(faces[faces.scores > conf], len(close_up)) for conf in thresholds])
        upright, *tilted = (sight(detect, head, photo, degrees) for degrees in (0, TILT, -TILT))
        tilts += [[judge_tilt(upright, sighting, conf) for conf in thresholds] for sighting in tilted]
    found, turned, agreeing = np.mean(tilts, axis=0).T
    shares = {
        f"Close-ups with exactly one face, of {len(close_ups)}": np.mean(close_ups, axis=0),
        f"Tilted by {TILT}° and found, of {len(tilts)}": found,
        "... with the eye line turned along": turned,
        "... and the landmarks where they are upright": agreeing,
    }
    return {check: [f"{share:.1%}" for share in row] for check, row in shares.items()}


def pictures_without_people(folder: Path | None) -> list[Path]:
    pictures = []
    if folder:
        pictures = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
        if not pictures:
            raise InputError(f"found no pictures in {folder}")
    for package, names in SAMPLES_WITHOUT_PEOPLE.items():
        if (spec := find_spec(package)) and spec.origin:
            pictures += filter(Path.is_file, map(Path(spec.origin).parent.joinpath, names.split()))
    return pictures


def check_false_faces(
    detect: Detect, pictures: Sequence[Path], thresholds: Sequence[float]
) -> tuple[dict[str, list[str]], str]:
    scores = {path: detect(read_image(path)).scores for path in pictures}
    counts = [str(sum((found > conf).sum() for found in scores.values())) for conf in thresholds]
    best, worst = max((found.max(initial=0), path) for path, found in scores.items())
    note = f"The strongest false face scores {best:.3f}, in {worst}." if best else "Nothing resembled a face."
    return {f"False faces in {len(pictures)} pictures without people": counts}, note


def check_thresholds(
    detect: Detect, photos: dict[str, Path], ground_truth: GroundTruth, thresholds: Sequence[float]
) -> tuple[dict[str, list[str]], str]:
    progress = tqdm(photos.items(), "precision and recall", unit="photo", disable=None)
    found = {name: prediction_rows(detect(read_image(path))) for name, path in progress}
    scores = score_widerface(found, ground_truth, partial=True)
    rows, notes = {}, [f"Best F1 ({scores.coverage}):"]
    for subset, (precision, recall, steps) in scores.curves.items():
        passed = [np.flatnonzero(steps > conf) for conf in thresholds]
        rows[f"Precision / recall, {subset}"] = [
            f"{precision[at[-1]]:.1%} / {recall[at[-1]]:.1%}" if len(at) else "- / 0.0%" for at in passed
        ]
        best = best_f1(precision, recall)
        notes.append(f"- {subset}: score {steps[best]:.3f}, precision {precision[best]:.1%}, recall {recall[best]:.1%}")
    return rows, "\n".join(notes)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    photos, ground_truth = validation_photos(args.data), load_ground_truth(args.data)
    photos = {
        name: path for name, path in photos.items() if name in ground_truth.images and in_events(name, args.events)
    }
    empty = pictures_without_people(args.no_people)
    detector = Peer(args.peer) if args.peer else FaceDetector(args.weights, device=args.device, backend=args.backend)
    thresholds = args.conf or [detector.conf]
    detector.conf = min(SCORING_CONF, *thresholds)  # one pass then serves every threshold

    results = []
    labels = find_ground_truth(args.data) / BOXES_FILE
    if args.faces and (heads := evenly_spaced(find_heads(photos, labels), args.faces)):
        results.append((check_heads(detector, heads, thresholds), f"Faces are from {args.events} events."))
    if chosen := dict(evenly_spaced(list(photos.items()), args.photos)):
        results.append(check_thresholds(detector, chosen, ground_truth, thresholds))
    if empty:
        results.append(check_false_faces(detector, empty, thresholds))
    else:
        results.append(({}, "False faces were not checked: name a folder of pictures with --no-people."))

    print("| Check |", " | ".join(f"Score over {conf:g}" for conf in thresholds), "|")
    print("|---|" + "---:|" * len(thresholds))
    for rows, _ in results:
        for check, cells in rows.items():
            print(f"| {check} | {' | '.join(cells)} |")
    print("", *(note for _, note in results), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
