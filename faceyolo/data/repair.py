"""Holding labels against their pictures: scale to pixels, clip, drop and merge, and note each change."""

from dataclasses import replace

import numpy as np

from faceyolo.data.formats.table import IN_FRACTIONS, LabelTable, Picture
from faceyolo.data.records import Annotations, LabelledImage
from faceyolo.data.report import RESHAPED, UNREADABLE, Finding
from faceyolo.errors import InputError
from faceyolo.images import image_size

ROUNDING = 0.05  # pixels by which a written fraction may miss the border


def repair(table: LabelTable, findings: list[Finding]) -> list[LabelledImage]:
    """The usable pictures of `table` with clean labels in pixels."""
    _refuse_wrong_units(table)
    sizes = np.array([_measure(picture, findings) for picture in table.pictures], np.float32).reshape(-1, 2)
    stated = [picture.stated_size or (0, 0) for picture in table.pictures]
    stated_sizes = np.array(stated, np.float32).reshape(-1, 2)
    scales = np.divide(sizes, stated_sizes, out=np.ones_like(sizes), where=stated_sizes != 0)
    size, scale = sizes[table.owners], scales[table.owners]
    keep = size[:, 0] > 0

    def note(rows: np.ndarray, kind: str) -> None:
        findings.extend(Finding(kind, table.place(row)) for row in np.flatnonzero(rows & keep).tolist())

    boxes = table.faces.boxes * np.tile(scale, 2)
    clipped = boxes.clip(0, np.tile(size, 2))
    for box, kind in ((boxes, "boxes without width or height dropped"), (clipped, "boxes outside the picture dropped")):
        empty = (box[:, 2:] <= box[:, :2]).any(1)
        note(empty, kind)
        keep &= ~empty
    note((abs(clipped - boxes) > ROUNDING).any(1), "boxes clipped to the picture")

    points, visible = table.faces.landmarks * scale[:, None], table.faces.visible
    inside = (points >= 0) & (points <= size[:, None] + ROUNDING)
    inside = inside[..., 0] & inside[..., 1]
    note((visible & ~inside).any(1), "faces with landmarks outside the picture, those marked missing")
    # One point in the corner is a point; all of them there is a tool's way to say that there are none.
    zeros = (visible.sum(1) > 1) & ~points.any((1, 2))
    note(zeros, "faces with all landmarks at 0 0, those marked missing")
    visible = visible & inside & ~zeros[:, None]
    points[~visible] = 0
    faces = replace(table.faces, boxes=clipped, landmarks=points, visible=visible)

    repeated = _repeats(table.owners, faces)
    note(repeated, "duplicate rows merged")
    rows = np.flatnonzero(keep & ~repeated)
    rows = rows[table.owners[rows].argsort(kind="stable")]
    faces = faces[rows]
    starts = np.searchsorted(table.owners[rows], np.arange(len(sizes) + 1)).tolist()
    return [
        LabelledImage(picture.path, width, height, faces[starts[owner] : starts[owner + 1]])
        for owner, (picture, (width, height)) in enumerate(zip(table.pictures, sizes.astype(int).tolist(), strict=True))
        if width
    ]


def _refuse_wrong_units(table: LabelTable) -> None:
    """One odd box is repaired, but a file full of them was written to another convention."""
    sides = table.faces.boxes[:, 2:] - table.faces.boxes[:, :2]
    if (backward := (sides < 0).any(1)).sum() > max(1, len(sides) / 4):
        table.refuse(backward, "many boxes have a negative size; have corners and x y w h been mixed up?")
    in_pixels = table.pictures and table.pictures[0].stated_size != IN_FRACTIONS
    if in_pixels and (tiny := ((sides > 0) & (sides < 1)).all(1)).sum() > len(sides) / 2:
        table.refuse(tiny, "these look like fractions of the picture, but this format is in pixels")


def _measure(picture: Picture, findings: list[Finding]) -> tuple[int, int]:
    """The picture's upright size, or zeros if it cannot be used."""
    try:
        width, height = image_size(picture.path)
    except InputError as error:
        findings.append(Finding(UNREADABLE, str(error)))
        return 0, 0
    if picture.stated_size is None or picture.stated_size in (IN_FRACTIONS, (width, height)):
        return width, height
    stated_width, stated_height = picture.stated_size
    detail = f"it is {width} x {height}, but {picture.source} says {stated_width:g} x {stated_height:g}"
    if min(picture.stated_size) >= 1 and abs(stated_width / stated_height * height / width - 1) < 0.02:
        findings.append(Finding("resized pictures, labels scaled to fit", picture.path, detail))
        return width, height
    findings.append(Finding(RESHAPED, picture.path, detail))
    return 0, 0


def _repeats(owners: np.ndarray, faces: Annotations) -> np.ndarray:
    """Rows with the picture, class and box of another. The one that stays is valid and has the most landmarks."""
    keys = np.column_stack([owners, faces.labels, (faces.boxes * 100).round().astype(np.int64)])
    order = np.lexsort([-faces.visible.sum(1), faces.ignored, *keys.T[::-1]])
    repeated = np.zeros(len(owners), bool)
    repeated[order[1:]] = (np.diff(keys[order], axis=0) == 0).all(1)
    return repeated
