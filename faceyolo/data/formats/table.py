"""Labels as a file states them, before they are checked against the pictures."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faceyolo.data.records import Annotations
from faceyolo.errors import InputError

FACE_LANDMARKS = 5


class Picture(NamedTuple):
    path: Path
    source: Path  # the file that labels it
    stated_size: tuple[float, float] | None = None  # the width and height that its labels refer to


IN_FRACTIONS = (1.0, 1.0)


@dataclass(frozen=True)
class LabelTable:
    """The N rows of many pictures in flat arrays, so that each check is one array operation."""

    pictures: list[Picture]
    owners: np.ndarray  # [N] index into `pictures`
    lines: np.ndarray  # [N] line number in the owner's source
    faces: Annotations
    names: list[str] | None = None  # where the format names its classes
    line_prefix: str = ":"
    sources: list[Path] | None = None  # [N], where rows do not all come from their owner's source

    def place(self, row: int) -> str:
        source = self.sources[row] if self.sources else self.pictures[self.owners[row]].source
        return f"{source}{self.line_prefix}{self.lines[row]}"

    def refuse(self, wrong: np.ndarray, reason: str) -> None:
        if wrong.any():
            raise InputError(f"{self.place(int(wrong.argmax()))}: {reason}")


def with_landmark_count(faces: Annotations, count: int) -> Annotations:
    """`faces` with room for `count` landmarks. It has that many already, or none that are visible."""
    return faces if faces.visible.shape[1] == count else faces.with_blank_landmarks(count)


def corners(xywh: np.ndarray) -> np.ndarray:
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:4]])


def corner_and_size(xyxy: np.ndarray) -> np.ndarray:
    return np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])


def picture_path(folder: Path, name: str) -> Path:
    """`folder / name`. A Mac may store é or 지 in several code points where the list has one, or the reverse."""
    if name.isascii():
        return folder / name
    spellings = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    return next(filter(os.path.exists, (folder / spelling for spelling in spellings)), folder / name)


def find_picture_folder(source: Path, names: Iterable[str], also: Iterable[Path] = ()) -> Path:
    """The folder that the picture names in the list at `source` start from: the first that holds one of them."""
    beside, above = source.parent, source.parent.parent
    split = match[0] if (match := re.search(r"(train|valid|val|test)\d*", source.stem)) else beside.name
    layouts = [f"WIDER_{split}/images", f"{split}/images", f"images/{split}", split]
    places = [beside / "images", beside, *(top / layout for top in (beside, above) for layout in layouts)]
    folders = [place for place in (*places, above / "images", *also) if place.is_dir()]
    relative = [name for name in names if not os.path.isabs(name)]  # noqa: PTH117 (quicker on strings)
    for name in relative:
        for folder in folders:
            if os.path.isfile(picture_path(folder, name)):  # noqa: PTH113 (never raises)
                return folder
    if relative:
        raise InputError(f"{source}: none of its pictures was found; {relative[0]!r} is not in {beside} or {places[0]}")
    return beside
