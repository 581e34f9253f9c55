"""What a detector returns."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from faceyolo.alignment import ARCFACE_SIZE, ARCFACE_TEMPLATE, aligned_crop
from faceyolo.blurring import blur_boxes
from faceyolo.drawing import draw_faces
from faceyolo.errors import InputError
from faceyolo.images import ImageLike, read_image


@dataclass(frozen=True, eq=False)
class Faces:
    """N faces with K landmarks each, in pixels of the upright picture. Either number may be 0.

    Methods that take the picture accept a path, a BGR array or a PIL image, leave it unchanged, and return BGR.
    """

    boxes: np.ndarray  # [N, 4] float32, x1 y1 x2 y2
    scores: np.ndarray  # [N] float32
    landmarks: np.ndarray  # [N, K, 2] float32
    labels: np.ndarray  # [N] int64, indices into names
    names: tuple[str, ...] = ("face",)

    def __post_init__(self) -> None:
        count = len(self.scores)
        shapes = self.boxes.shape, self.scores.shape, self.landmarks.shape, self.labels.shape
        if shapes != ((count, 4), (count,), (count, *self.landmarks.shape[1:2], 2), (count,)):
            raise ValueError(f"expected boxes [N, 4], scores [N], landmarks [N, K, 2] and labels [N], not {shapes}")

    @classmethod
    def empty(cls, landmark_count: int = 5, names: tuple[str, ...] = ("face",)) -> "Faces":
        boxes, landmarks = np.zeros((0, 4), np.float32), np.zeros((0, landmark_count, 2), np.float32)
        return cls(boxes, np.zeros(0, np.float32), landmarks, np.zeros(0, np.int64), names)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: int | slice | list[int] | list[bool] | np.ndarray) -> "Faces":
        """The faces that an index, a slice, a list of indices or a mask picks. One face is a `Faces` too."""
        rows = np.atleast_1d(np.arange(len(self))[which])
        return Faces(self.boxes[rows], self.scores[rows], self.landmarks[rows], self.labels[rows], self.names)

    def __iter__(self) -> Iterator["Faces"]:
        return (self[index] for index in range(len(self)))

    def draw(self, image: ImageLike) -> np.ndarray:
        """The picture with boxes, scores and landmarks on it."""
        return draw_faces(read_image(image), self.boxes, self.scores, self.landmarks, None, self.labels, self.names)

    def blur(self, image: ImageLike) -> np.ndarray:
        """The picture with these faces hidden. Detect with a low `conf`, since a missed face stays visible."""
        return blur_boxes(read_image(image), self.boxes)

    def crops(self, image: ImageLike, size: int = ARCFACE_SIZE) -> np.ndarray:
        """[N, size, size, 3] crops for face recognition, aligned on the ArcFace template."""
        if (count := self.landmarks.shape[1]) != len(ARCFACE_TEMPLATE):
            raise InputError(f"aligned crops need five landmarks (eyes, nose, mouth corners); this model gives {count}")
        pixels = read_image(image)
        crops = np.empty((len(self), size, size, 3), np.uint8)
        for crop, points in zip(crops, self.landmarks, strict=True):
            crop[:] = aligned_crop(pixels, points, size)
        return crops

    def to_list(self) -> list[dict[str, Any]]:
        """One dictionary of plain values for each face, with coordinates to a hundredth of a pixel."""
        boxes, landmarks = (values.astype(float).round(2).tolist() for values in (self.boxes, self.landmarks))
        scores = self.scores.astype(float).round(4).tolist()
        return [
            {"box": box, "score": score, "landmarks": points, "label": label, "name": self.names[label]}
            for box, score, points, label in zip(boxes, scores, landmarks, self.labels.tolist(), strict=True)
        ]

    def to_json(self) -> str:
        return json.dumps(self.to_list())

    def to_supervision(self) -> tuple[Any, Any]:
        """The faces as `(supervision.Detections, supervision.KeyPoints)`."""
        try:
            import supervision
        except ImportError as error:
            raise ImportError("to_supervision needs the supervision package: pip install supervision") from error

        labels, names = self.labels.astype(int), np.array(self.names)[self.labels]
        detections = supervision.Detections(
            self.boxes.copy(), confidence=self.scores.copy(), class_id=labels, data={"class_name": names}
        )
        if not self.landmarks.size:
            return detections, supervision.KeyPoints.empty()
        return detections, supervision.KeyPoints(self.landmarks.copy(), class_id=labels, data={"class_name": names})
