"""The three lists that WIDER FACE comes in: the official boxes, RetinaFace's label.txt and SCRFD's labelv2.txt."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faceyolo.data.formats.table import (
    FACE_LANDMARKS,
    LabelTable,
    Picture,
    corner_and_size,
    corners,
    find_picture_folder,
    picture_path,
    with_landmark_count,
)
from faceyolo.data.formats.text import by_picture, format_rows, is_picture_name, parse_rows
from faceyolo.data.records import Annotations, LabelledImage, all_faces
from faceyolo.errors import InputError

OFFICIAL_COLUMNS, INVALID_COLUMN = 10, 7
DECIMALS = 3
_SIZED_NAME = re.compile(r"(.*\S)\s+([0-9]{1,9})(?:\.0*)?\s+([0-9]{1,9})(?:\.0*)?")


class _Block(NamedTuple):
    name: str
    line: int
    rows: list[int]  # line numbers
    size: tuple[float, float] | None = None


def read_official(path: Path, lines: list[str], folder: Path | None = None) -> LabelTable:
    """A picture's name, its number of faces, then rows of x y w h and six attributes."""
    blocks: list[_Block] = []
    for number, line in enumerate(lines, 1):
        if line and not line[-1].isdigit() and is_picture_name(line):
            blocks.append(_Block(line, number, []))
        elif line and not line.startswith("#"):
            if not blocks:
                raise InputError(f"{path}:{number}: expected a picture's name")
            blocks[-1].rows.append(number)
    for block in blocks:
        count = lines[block.rows.pop(0) - 1] if block.rows else ""
        # A picture without faces has one row of zeros, under a count of 0 or 1.
        if count == "0" and len(block.rows) == 1 and set(lines[block.rows[0] - 1].split()) == {"0"}:
            block.rows.clear()
        if count != str(len(block.rows)):
            raise InputError(
                f"{path}:{block.line}: the line after a picture's name must be its number of faces; "
                f"it reads {count[:40]!r}, and {len(block.rows)} rows follow"
            )
    table, rows = _tabulate(path, lines, blocks, 0, folder)
    for indices, values in parse_rows(rows, (4, OFFICIAL_COLUMNS), table.place, "x y w h and six attributes"):
        table.faces.boxes[indices] = corners(values)
        if values.shape[1] == OFFICIAL_COLUMNS:
            table.faces.ignored[indices] = values[:, INVALID_COLUMN] != 0
    return _without_placeholders(table)


def read_retinaface(path: Path, lines: list[str], landmarks: int | None, folder: Path | None = None) -> LabelTable:
    """`# name` and rows of x y w h, or SCRFD's `# name width height` and rows of corners; then x y flag triples."""
    blocks: list[_Block] = []
    comment = 0
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            name = line[1:].strip()
            sized = _SIZED_NAME.fullmatch(name) if name[-1:].isdigit() else None
            name, size = (sized[1], (float(sized[2]), float(sized[3]))) if sized else (name, None)
            comment = 0 if is_picture_name(name) else number
            if not comment:
                blocks.append(_Block(name, number, [], size))
        elif line:
            # Rows under a mistyped name must not go to the picture before it.
            if comment or not blocks:
                raise InputError(f"{path}:{comment or number}: expected `# folder/picture.jpg` above the rows")
            blocks[-1].rows.append(number)
    count = landmarks or FACE_LANDMARKS
    table, rows = _tabulate(path, lines, blocks, count, folder)
    faces, end = table.faces, 4 + 3 * count
    has_corners = np.array([picture.stated_size is not None for picture in table.pictures], bool)[table.owners]
    widths = (4, 5, end, end + 1) if has_corners.any() else (4, end, end + 1)
    for indices, values in parse_rows(
        rows, widths, table.place, f"a box of 4, then {count} x y flag triples or nothing"
    ):
        faces.boxes[indices] = np.where(has_corners[indices, None], values[:, :4], corners(values))
        if values.shape[1] == 5:
            faces.ignored[indices] = values[:, 4] == 1
        elif values.shape[1] >= end:
            points = values[:, 4:end].reshape(-1, count, 3)
            faces.landmarks[indices] = points[..., :2]
            faces.visible[indices] = (points[..., 2] >= 0) & (points[..., :2] != -1).any(2)
    return _without_placeholders(table)


def _tabulate(
    path: Path, lines: list[str], blocks: list[_Block], landmarks: int, folder: Path | None
) -> tuple[LabelTable, list[str]]:
    """A table with blank faces, and the text of its rows. A picture that is named twice gets the rows of both."""
    names = [block.name.replace("\\", "/") for block in blocks]
    sizes: dict[str, tuple[float, float] | None] = {}
    for name, block in zip(names, blocks, strict=True):
        if sizes.setdefault(name, block.size) != block.size:
            raise InputError(f"{path}:{block.line}: {name} was listed before with another size")
    folder = folder or find_picture_folder(path, sizes)
    pictures = [Picture(picture_path(folder, name), path, size) for name, size in sizes.items()]
    index = {name: owner for owner, name in enumerate(sizes)}
    owners = np.repeat(np.array([index[name] for name in names], int), [len(block.rows) for block in blocks])
    numbers = [number for block in blocks for number in block.rows]
    table = LabelTable(pictures, owners, np.array(numbers, int), Annotations.blank(len(numbers), landmarks))
    return table, [lines[number - 1] for number in numbers]


def _without_placeholders(table: LabelTable) -> LabelTable:
    real = table.faces.boxes.any(1) | (np.bincount(table.owners)[table.owners] > 1)
    return replace(table, owners=table.owners[real], lines=table.lines[real], faces=table.faces[real])


def merge_official(table: LabelTable, official: LabelTable, add_pictures: bool) -> LabelTable:
    """`table` with the official `invalid` marks and, if asked, the pictures that only the official list has."""
    pictures = {picture.path: picture for picture in table.pictures}
    if add_pictures:
        pictures |= {picture.path: picture for picture in official.pictures if picture.path not in pictures}
    index = {path: owner for owner, path in enumerate(pictures)}
    owners = np.array([index.get(picture.path, -1) for picture in official.pictures], int)[official.owners]

    # The lists are not in the same order, so a face is known by its picture and box.
    keys, official_keys = _keys(table.owners, table.faces), _keys(owners, official.faces)
    invalid = official.faces.ignored & (owners >= 0)
    faces = replace(table.faces, ignored=table.faces.ignored | np.isin(keys, official_keys[invalid]))
    added = owners >= len(table.pictures)
    added[invalid] |= ~np.isin(official_keys[invalid], keys[faces.ignored])
    return LabelTable(
        list(pictures.values()),
        np.concatenate([table.owners, owners[added]]),
        np.concatenate([table.lines, official.lines[added]]),
        Annotations.join([faces, with_landmark_count(official.faces[added], faces.visible.shape[1])]),
        sources=[table.pictures[owner].source for owner in table.owners.tolist()]
        + [official.pictures[owner].source for owner in official.owners[added]],
    )


def _keys(owners: np.ndarray, faces: Annotations) -> np.ndarray:
    columns = np.column_stack([owners, faces.boxes.round().astype(np.int64)])
    return columns.view(f"S{columns.itemsize * 5}").ravel()


def format_official(images: Mapping[str, LabelledImage]) -> str:
    faces, owners = all_faces(images.values(), keep_ignored=True)
    values = np.zeros((len(faces), OFFICIAL_COLUMNS))
    values[:, :4], values[:, INVALID_COLUMN] = corner_and_size(faces.boxes), faces.ignored
    blocks = by_picture(format_rows(values, DECIMALS), owners, len(images))
    (placeholder,) = format_rows(np.zeros((1, OFFICIAL_COLUMNS)), DECIMALS)
    return "".join(
        f"{name}\n{len(image.faces)}\n{rows or placeholder}"
        for (name, image), rows in zip(images.items(), blocks, strict=True)
    )


def format_retinaface(images: Mapping[str, LabelledImage]) -> str:
    faces, owners = all_faces(images.values())
    columns = [corner_and_size(faces.boxes)]
    if faces.visible.shape[1]:
        columns += [_triples(faces), np.where(faces.visible.any(1, keepdims=True), 1, -1)]
    blocks = by_picture(format_rows(np.hstack(columns), DECIMALS), owners, len(images))
    return "".join(f"# {name}\n{rows}" for name, rows in zip(images, blocks, strict=True))


def format_scrfd(images: Mapping[str, LabelledImage]) -> str:
    faces, owners = all_faces(images.values(), keep_ignored=True)
    valid = format_rows(np.hstack([faces.boxes, _triples(faces)])[~faces.ignored], DECIMALS)
    marked = format_rows(np.column_stack([faces.boxes, faces.ignored])[faces.ignored], DECIMALS)
    blocks = by_picture((next(marked if ignored else valid) for ignored in faces.ignored), owners, len(images))
    return "".join(
        f"# {name} {image.width} {image.height}\n{rows}"
        for (name, image), rows in zip(images.items(), blocks, strict=True)
    )


def _triples(faces: Annotations) -> np.ndarray:
    points = np.where(faces.visible[..., None], np.pad(faces.landmarks, ((0, 0), (0, 0), (0, 1))), -1)
    return points.reshape(len(faces), 3 * faces.visible.shape[1])
