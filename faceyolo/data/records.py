"""A data set in memory, whatever format its labels had on disk."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from faceyolo.errors import InputError

MAX_POINTS = 100_000_000


@dataclass(frozen=True, slots=True)
class Annotations:
    """The N labelled objects of one picture, in that picture's pixels."""

    boxes: np.ndarray  # [N, 4] float32 xyxy
    labels: np.ndarray  # [N] int64
    landmarks: np.ndarray  # [N, K, 2] float32, 0 where not visible
    visible: np.ndarray  # [N, K] bool
    ignored: np.ndarray  # [N] bool: neither face nor background

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(
            self.boxes[index], self.labels[index], self.landmarks[index], self.visible[index], self.ignored[index]
        )

    def with_blank_landmarks(self, count: int) -> Self:
        """The same boxes, with room for `count` landmarks of which none is visible."""
        blank = self.blank(len(self), count)
        return replace(self, landmarks=blank.landmarks, visible=blank.visible)

    @classmethod
    def blank(cls, count: int, landmarks: int) -> Self:
        """Rows of class 0 without landmarks, to be filled in."""
        if count * landmarks > MAX_POINTS:
            raise InputError(
                f"{count:,} faces of {landmarks} landmarks each are over the limit of {MAX_POINTS:,} points"
            )
        return cls(
            boxes=np.zeros((count, 4), np.float32),
            labels=np.zeros(count, np.int64),
            landmarks=np.zeros((count, landmarks, 2), np.float32),
            visible=np.zeros((count, landmarks), bool),
            ignored=np.zeros(count, bool),
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, item.name) for part in parts]) for item in fields(cls)))


@dataclass(frozen=True, slots=True)
class LabelledImage:
    path: Path
    width: int  # of the upright picture, after any EXIF rotation
    height: int
    faces: Annotations


def all_faces(images: Collection[LabelledImage], keep_ignored: bool = False) -> tuple[Annotations, np.ndarray]:
    """The rows of all pictures, and each row's picture [N]. Array operations on these replace a loop over pictures."""
    parts = [image.faces for image in images]
    faces, owners = Annotations.join(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))
    return (faces, owners) if keep_ignored else (faces[~faces.ignored], owners[~faces.ignored])


@dataclass(frozen=True)
class Dataset:
    train: list[LabelledImage]
    val: list[LabelledImage]
    names: list[str]
    landmarks: int  # K; 0 when no label has any
    flip_idx: list[int] | None  # as the data YAML gives it
    ground_truth: Path | None  # the folder of WIDER's .mat files, where the validation images are WIDER's

    @property
    def train_landmarks(self) -> int:
        """K if a training face has a landmark to learn from, else 0."""
        has_any = any(image.faces.visible[~image.faces.ignored].any() for image in self.train)
        return self.landmarks if has_any else 0
