"""The official WIDER FACE protocol. Boxes here are x y w h, as in its files, and an image's name is `event/stem`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from faceyolo.errors import InputError
from faceyolo.evaluation.overlap import box_iou

SUBSETS = ("easy", "medium", "hard")
BOXES_FILE = "wider_face_val.mat"
MIN_IOU = 0.5
FACES_AT_ONCE = 512  # bounds the memory that candidate pairs take
THRESHOLDS = 1 - np.arange(1, 1001) / 1000


class ImageTruth(NamedTuple):
    boxes: np.ndarray  # [M, 4]
    counted: np.ndarray  # [M, 3] bool: whether the face counts in easy, medium and hard


@dataclass(frozen=True)
class GroundTruth:
    images: dict[str, ImageTruth]

    @property
    def names(self) -> list[str]:
        return list(self.images)


class Curve(NamedTuple):
    """Precision and recall at falling thresholds, which are given as the detector's own scores."""

    precision: np.ndarray
    recall: np.ndarray
    thresholds: np.ndarray

    @property
    def ap(self) -> float:
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        return float(np.diff(self.recall, prepend=0) @ envelope)


@dataclass(frozen=True)
class WiderScores:
    curves: dict[str, Curve]
    images: int
    total_images: int

    @property
    def ap(self) -> dict[str, float]:
        return {subset: curve.ap for subset, curve in self.curves.items()}

    @property
    def coverage(self) -> str:
        """The label to show beside the figures."""
        if self.images == self.total_images:
            return f"all {self.images:,} images"
        return f"partial, {self.images:,} of {self.total_images:,} images"


def find_ground_truth(*places: Path) -> Path:
    """The first folder of .mat files at one of `places`, each of which may also be a WIDER FACE folder."""
    for place in places:
        for folder in (place, place / "ground_truth", place / "eval_tools" / "ground_truth"):
            if (folder / BOXES_FILE).is_file():
                return folder
    raise InputError(
        f"no {BOXES_FILE} in {' or '.join(map(str, places))}; name the folder of WIDER FACE's four .mat files, "
        "or get them with `faceyolo download widerface`"
    )


def load_ground_truth(folder: str | Path) -> GroundTruth:
    folder = find_ground_truth(Path(folder))
    boxes = read_cells(folder / BOXES_FILE, "face_bbx_list", columns=4)
    counted = {name: np.zeros((len(faces), len(SUBSETS)), bool) for name, faces in boxes.items()}
    for column, subset in enumerate(SUBSETS):
        path = folder / f"wider_{subset}_val.mat"
        numbers = read_cells(path, "gt_list", columns=1)
        try:
            for name, faces in counted.items():
                faces[numbers[name].astype(int) - 1, column] = True
        except (KeyError, IndexError):
            raise InputError(f"{path} does not belong with {folder / BOXES_FILE}: they differ on {name}") from None
    return GroundTruth({name: ImageTruth(faces, counted[name]) for name, faces in boxes.items()})


def read_cells(path: Path, variable: str, columns: int) -> dict[str, np.ndarray]:
    """A variable that holds one matrix for each image of each event, by image name."""
    if not path.is_file():
        raise InputError(f"{path} is missing; the ground truth is four .mat files")
    try:
        stored = loadmat(path, variable_names=["event_list", "file_list", variable])
        events = zip(stored["event_list"].flat, stored["file_list"].flat, stored[variable].flat, strict=True)
        return {
            f"{event.item()}/{stem.item()}": cell.reshape(-1, columns).astype(float)
            for event, stems, cells in events
            for stem, cell in zip(stems.flat, cells.flat, strict=True)
        }
    except Exception as error:  # SciPy reports a damaged file with half a dozen unrelated types.
        raise InputError(f"{path} is damaged or is not WIDER FACE ground truth ({error!r}); get it again") from None


def in_events(name: str, events: str) -> bool:
    """Whether an image belongs to `all` events, or to the `even` or `odd` ones by the number in `12--Group/...`."""
    if events == "all":
        return True
    number = name.partition("--")[0]
    if not number.isdecimal():
        raise InputError(f"cannot choose {events} events: {name} is not in a numbered event folder such as 0--Parade")
    return int(number) % 2 == (events == "odd")


def score_widerface(
    detections: Mapping[str, np.ndarray], ground_truth: GroundTruth, partial: bool = False
) -> WiderScores:
    """Score [N, 5] rows of x y w h score, in any order. With `partial`, images without an entry are left out."""
    names = _names_to_score(detections, ground_truth, partial)
    truths = [ground_truth.images[name] for name in names]
    rows, row_images = _flatten([np.asarray(detections[name], float).reshape(-1, 5) for name in names])
    faces, face_images = _flatten([truth.boxes for truth in truths])
    counted = np.concatenate([truth.counted for truth in truths])

    scores = rows[:, 4]
    low, high = (scores.min(), scores.max()) if len(scores) else (0.0, 1.0)
    normalised = (scores - low) / (high - low) if high > low else np.ones_like(scores)
    first_threshold = np.searchsorted(-THRESHOLDS, -normalised)

    def passing(chosen: np.ndarray) -> np.ndarray:
        """How many of the chosen detections pass each threshold."""
        return np.bincount(first_threshold[chosen], minlength=len(THRESHOLDS)).cumsum()

    matched, claimed = _match(_pixel_corners(rows), row_images, _pixel_corners(faces), face_images)
    first_claim = _first_of_each(claimed, by=-scores[matched])
    # The official tool passes over an image without boxes, whatever was detected in it.
    proposals = passing(np.isin(row_images, face_images))
    curves = {}
    for subset, counts in zip(SUBSETS, counted.T, strict=True):
        hits = passing(matched[first_claim][counts[claimed[first_claim]]])
        kept = proposals - passing(matched[~counts[claimed]])
        curves[subset] = Curve(hits / np.maximum(kept, 1), hits / max(counts.sum(), 1), low + THRESHOLDS * (high - low))
    return WiderScores(curves, len(names), len(ground_truth.images))


def _names_to_score(present: Collection[str], ground_truth: GroundTruth, partial: bool) -> list[str]:
    names = [name for name in ground_truth.images if name in present]
    if not names:
        raise InputError("none of the detections are for an image of the ground truth")
    if not partial and (missing := [name for name in ground_truth.images if name not in present]):
        raise InputError(f"no detections were given for {len(missing):,} image(s), the first being {missing[0]}")
    return names


def _flatten(tables: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """All images' rows in one table, and the image of each."""
    return np.concatenate(tables), np.repeat(np.arange(len(tables)), list(map(len, tables)))


def _match(
    boxes: np.ndarray, box_images: np.ndarray, faces: np.ndarray, face_images: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The detections that reach MIN_IOU with a face of their image, and for each the face of highest IoU.

    At an IoU of a half, a detection's centre lies on the face. So with the images laid side by side and the
    detections sorted by centre, each face need only be compared with one short run of them.
    """
    if not len(faces):
        return np.zeros(0, int), np.zeros(0, int)
    left, right = faces[:, 0].min() - 1, faces[:, 2].max() + 1
    centres = boxes[:, ::2].mean(axis=1).clip(left, right) + box_images * (right - left)
    order = np.argsort(centres)
    spans = faces[:, ::2] + face_images[:, None] * (right - left) + (-0.01, 0.01)  # with room for rounding
    starts, stops = np.searchsorted(centres[order], spans).T

    pairs = []
    for batch in np.array_split(np.arange(len(faces)), 1 + len(faces) // FACES_AT_ONCE):
        lengths = np.maximum(stops[batch] - starts[batch], 0)
        face = np.repeat(batch, lengths)
        box = order[np.arange(len(face)) + np.repeat(starts[batch] - (lengths.cumsum() - lengths), lengths)]
        iou = box_iou(boxes[box], faces[face])
        close = iou >= MIN_IOU
        pairs.append((box[close], face[close], iou[close]))
    box, face, iou = map(np.concatenate, zip(*pairs, strict=True))
    best = _first_of_each(box, by=-iou)
    return box[best], face[best]


def _first_of_each(groups: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The index of each group's lowest value of `by`; the earliest among equals."""
    order = np.argsort(by, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]


def _pixel_corners(rows: np.ndarray) -> np.ndarray:
    """xyxy with the protocol's extra pixel on every width and height."""
    return np.concatenate([rows[:, :2], rows[:, :2] + rows[:, 2:4] + 1], axis=1)
