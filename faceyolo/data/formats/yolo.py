"""One text file a picture: `class cx cy w h` in fractions, then landmarks as x y pairs or x y v triples."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from faceyolo.config.model import MAX_CLASSES
from faceyolo.data.formats.table import FACE_LANDMARKS, IN_FRACTIONS, LabelTable, Picture
from faceyolo.data.formats.text import by_picture, format_rows, parse_rows, read_lines
from faceyolo.data.records import Annotations, LabelledImage, all_faces
from faceyolo.data.report import Finding

# A box that sticks out goes a little past 1. No fraction goes this far.
LARGEST_FRACTION = 2.0


def read_yolo(paths: list[Path], landmarks: int | None, findings: list[Finding]) -> LabelTable:
    pictures, rows, owners, numbers = [], [], [], []
    for owner, path in enumerate(paths):
        source = next(filter(os.path.lexists, label_paths(path)), None)
        pictures.append(Picture(path, source or path, IN_FRACTIONS))
        if source is None:
            findings.append(Finding("pictures without a label file, used as background", path))
            continue
        for number, line in enumerate(read_lines(source), 1):
            if row := line.partition("#")[0]:
                rows.append(row)
                owners.append(owner)
                numbers.append(number)

    count = landmarks or FACE_LANDMARKS
    table = LabelTable(pictures, np.array(owners, int), np.array(numbers, int), Annotations.blank(len(rows), count))
    faces, classes = table.faces, np.zeros(len(rows))
    in_pixels, bad_flag = np.zeros((2, len(rows)), bool)
    widths = (5, 5 + 2 * count, 5 + 3 * count)
    expected = (
        f"5 (class cx cy w h), or {widths[1]} or {widths[2]} with {count} landmarks; "
        "for another landmark count set `kpt_shape` in the data YAML"
    )
    for indices, values in parse_rows(rows, widths, table.place, expected):
        classes[indices], centres, sizes = values[:, 0], values[:, 1:3], values[:, 3:5]
        faces.boxes[indices] = np.hstack([centres - sizes / 2, centres + sizes / 2])
        in_pixels[indices] = (values[:, 1:5] > LARGEST_FRACTION).any(1)
        if values.shape[1] > 5:
            points = values[:, 5:].reshape(len(values), count, -1)
            faces.landmarks[indices] = points[..., :2]
            faces.visible[indices] = (points >= 0).all(2) & (points[..., 2:] > 0).all(2)
            bad_flag[indices] = (points[..., 2:] > 2).any((1, 2))
    in_pixels |= (faces.landmarks * faces.visible[..., None] > LARGEST_FRACTION).any((1, 2))
    bad_class = (classes % 1 != 0) | (classes < 0) | (classes >= MAX_CLASSES)
    table.refuse(bad_class, f"the first value must be the class, a whole number from 0 to {MAX_CLASSES - 1}")
    table.refuse(
        in_pixels, "these look like pixels; divide x and width by the picture's width, y and height by its height"
    )
    table.refuse(bad_flag, "a landmark's third value must be 0 (missing), 1 or 2; is `kpt_shape` right?")
    faces.labels[:] = classes
    return table


def unused_label_files(table: LabelTable) -> list[Path]:
    """Text files among the table's label files that belong to none of its pictures."""
    used = defaultdict(set)
    for picture in table.pictures:
        if picture.source is not picture.path:
            parent, name = os.path.split(picture.source)
            used[parent].add(name)
    return [
        Path(folder, name)
        for folder, names in used.items()
        for name in sorted(set(os.listdir(folder)) - names - {"classes.txt"})  # noqa: PTH208 (quicker on strings)
        if name.endswith(".txt") and not name.startswith(".")
    ]


def label_paths(picture: str | Path) -> Iterator[Path]:
    """Where a picture's labels may be, in order of preference."""
    parent, name = os.path.split(picture)
    return (folder / f"{name.rpartition('.')[0] or name}.txt" for folder in _label_folders(parent))


@lru_cache(maxsize=256)
def _label_folders(parent: str) -> list[Path]:
    folder = Path(parent)
    parts = folder.parts
    # JPEGImages is Darknet's name for the folder.
    swappable = [index for index, part in enumerate(parts) if part.lower() in ("images", "jpegimages")]
    if not swappable:
        return [folder]
    last = swappable[-1]
    spellings = ["labels", "Labels"] if parts[last] == "Images" else ["labels"]
    return [*(Path(*parts[:last], spelling, *parts[last + 1 :]) for spelling in spellings), folder]


def format_yolo(images: Collection[LabelledImage], triples: bool) -> list[str]:
    """The text of each picture's file."""
    faces, owners = all_faces(images)
    size = np.array([(image.width, image.height) for image in images], float)[owners]
    low, high, visible = faces.boxes[:, :2] / size, faces.boxes[:, 2:] / size, faces.visible[..., None]
    points = faces.landmarks / size[:, None]
    points = np.concatenate([points, 2 * visible], axis=2) if triples else np.where(visible, points, -1)
    columns = [faces.labels, (low + high) / 2, high - low, points.reshape(len(faces), np.prod(points.shape[1:]))]
    return by_picture(format_rows(np.column_stack(columns), decimals=7), owners, len(images))
