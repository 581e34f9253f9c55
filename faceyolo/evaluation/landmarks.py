"""Landmark error on face crops, as AFLW and MTFL are distributed: pictures beside a `landmarks.txt`."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faceyolo.errors import InputError
from faceyolo.faces import Faces
from faceyolo.files import read_text
from faceyolo.geometry import Letterbox
from faceyolo.images import IMAGE_SUFFIXES, image_size, read_image

LIST_NAME = "landmarks.txt"
MAX_LIST_BYTES = 64 * 2**20
CANVAS = 640
MIN_SCORE = 0.1
WORST_ERROR = 20.0
FIVE_POINTS = ("left eye", "right eye", "nose", "left mouth corner", "right mouth corner")

_SUFFIXES = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_ROW = re.compile(rf"(.+(?:{_SUFFIXES}))\s+(.+)", re.IGNORECASE)  # a file's name may hold spaces


class Crop(NamedTuple):
    path: Path
    points: np.ndarray  # [K, 2]
    placing: Letterbox  # centred and unscaled on the canvas

    def on_canvas(self) -> np.ndarray:
        return self.placing.apply(read_image(self.path))

    def errors(self, faces: Faces) -> np.ndarray:
        """[K] distances in % of the crop's side for the best face on the canvas.

        A miss, or a face that is further off on average, counts WORST_ERROR at every point.
        """
        if len(faces):
            found = self.placing.to_source(faces.landmarks[faces.scores.argmax()])
            errors = 100 * np.linalg.norm(found - self.points, axis=1) / np.sqrt(np.prod(self.placing.source))
            if errors.mean() < WORST_ERROR:
                return errors
        return np.full(len(self.points), WORST_ERROR)


def read_crops(listing: Path, origin: int = 0) -> list[Crop]:
    """Each line is a picture's name and its x y pairs, in pixels counted from `origin`."""
    crops: list[Crop] = []
    for number, line in enumerate(read_text(listing, MAX_LIST_BYTES).split("\n"), start=1):
        if not (line := line.strip()) or line.startswith("#"):
            continue
        try:
            crops.append(_read_crop(listing.parent, line, origin))
            if len(crops[-1].points) != len(crops[0].points):
                raise InputError(f"{len(crops[-1].points)} points, where the first line has {len(crops[0].points)}")
        except InputError as error:
            raise InputError(f"{listing}, line {number}: {error}") from None
    if not crops:
        raise InputError(f"{listing} names no pictures")
    return crops


def _read_crop(folder: Path, line: str, origin: int) -> Crop:
    fault = InputError(f"expected a picture's name and x y pairs, with spaces and decimal points, not {line[:80]!r}")
    if not (row := _ROW.fullmatch(line)):
        raise fault
    try:
        points = np.array(row[2].split(), float).reshape(-1, 2)
    except ValueError:
        raise fault from None
    path = folder / row[1].replace("\\", "/")
    size = image_size(path)
    if max(size) > CANVAS:
        raise InputError(f"{path} is {size[0]} x {size[1]} pixels; a crop may have at most {CANVAS} a side")
    if not (np.abs(points) <= 2 * max(size)).all():
        raise InputError(f"a point is not a number or lies far outside the {size[0]} x {size[1]} crop")
    if points.max() <= 1 or (points == -1).any():
        raise InputError("every point needs a position in pixels; these look like fractions, or -1 for a missing one")
    return Crop(path, points - origin, Letterbox(size, size, (CANVAS, CANVAS)))


def error_table(errors: np.ndarray) -> str:
    """A Markdown table of [faces, K] errors, which are NaN where a point has no label."""
    count = errors.shape[1]
    names = FIVE_POINTS if count == len(FIVE_POINTS) else [f"point {index}" for index in range(count)]
    lines = [f"| {'Point':18} |  Mean | Median | Labels |", f"|{'-' * 20}|------:|-------:|-------:|"]
    for name, column in [*zip(names, errors.T, strict=True), ("all", errors)]:
        known = column[~np.isnan(column)]
        figures = f"{known.mean():5.2f} | {np.median(known):6.2f}" if len(known) else f"{'-':>5} | {'-':>6}"
        lines.append(f"| {name:18} | {figures} | {len(known):6,} |")
    return "\n".join(lines)
