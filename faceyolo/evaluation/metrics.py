"""Precision, recall, COCO-style mAP and landmark error, for any labelled pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from faceyolo.evaluation.overlap import box_iou
from faceyolo.faces import Faces

COCO_RECALLS = np.linspace(0, 1, 101)
# COCO's steps give the mAP; the finer ones between them locate the best F1.
RECALLS = np.union1d(COCO_RECALLS, np.linspace(0, 1, 1001))


class Labels(Protocol):
    """One picture's labels, as `data.records.Annotations` holds them."""

    @property
    def boxes(self) -> np.ndarray: ...
    @property
    def labels(self) -> np.ndarray: ...
    @property
    def landmarks(self) -> np.ndarray: ...
    @property
    def visible(self) -> np.ndarray: ...
    @property
    def ignored(self) -> np.ndarray: ...


class ClassMetrics(NamedTuple):
    faces: int
    precision: float  # at IoU 0.5 and the score of best F1
    recall: float
    map50: float
    map: float  # over IoU 0.5 to 0.95


@dataclass(frozen=True)
class Metrics:
    """Means over the classes that have labels, which are the keys of `per_class`."""

    precision: float
    recall: float
    map50: float
    map: float
    per_class: dict[int, ClassMetrics]
    landmark_error: float | None  # % of face size; None when no found face has labelled landmarks


def score_detections(predicted: Sequence[Faces], labelled: Sequence[Labels], class_count: int) -> Metrics:
    """Score each picture's detections against its labels. One that lies on an ignored box counts for nothing."""
    errors = landmark_errors(predicted, labelled)
    landmark_error = float(np.nanmean(errors)) if np.isfinite(errors).any() else None
    counted = np.concatenate([np.zeros(0, int), *(truth.labels[~truth.ignored] for truth in labelled)])
    if not len(counted):
        return Metrics(0.0, 0.0, 0.0, 0.0, {}, landmark_error)

    precision = _precision_curves(predicted, labelled, class_count)
    per_class = {
        label: _class_metrics(precision[:, :, label], faces)
        for label, faces in enumerate(np.bincount(counted).tolist())
        if faces
    }
    _, mean_precision, recall, map50, mean_ap = np.mean(list(per_class.values()), axis=0).tolist()
    return Metrics(mean_precision, recall, map50, mean_ap, per_class, landmark_error)


def landmark_errors(predicted: Sequence[Faces], labelled: Sequence[Labels]) -> np.ndarray:
    """[found faces, K] distances in % of the face's size, sqrt(width × height); NaN where a point has no label.

    A face with labelled landmarks is found by the best-scoring detection of its class that has IoU 0.5 with it and
    overlaps no other face more.
    """
    errors = []
    for found, truth in zip(predicted, labelled, strict=True):
        if not len(found) or not truth.visible.any() or found.landmarks.shape[1] != truth.landmarks.shape[1]:
            continue
        iou = box_iou(truth.boxes[:, None], found.boxes) * (truth.labels[:, None] == found.labels)
        close = (iou >= 0.5) & (iou == iou.max(axis=0))
        faces = close.any(axis=1) & truth.visible.any(axis=1) & ~truth.ignored
        best = np.where(close[faces], found.scores, -np.inf).argmax(axis=1)
        distances = np.linalg.norm(found.landmarks[best] - truth.landmarks[faces], axis=2)
        sizes = np.sqrt((truth.boxes[faces, 2:] - truth.boxes[faces, :2]).prod(axis=1, keepdims=True))
        errors.append(np.where(truth.visible[faces], 100 * distances / sizes, np.nan))
    return np.concatenate(errors) if errors else np.zeros((0, 0))


def best_f1(precision: np.ndarray, recall: np.ndarray) -> int:
    """The index of the point on a curve with the highest F1."""
    return int(np.argmax(precision * recall / np.maximum(precision + recall, 1e-12)))


def _class_metrics(precision: np.ndarray, faces: int) -> ClassMetrics:
    ap = precision[:, np.isin(RECALLS, COCO_RECALLS)].mean(axis=1)
    # Precision at a recall step is that of the first whole number of faces that reaches the step.
    recall = np.searchsorted(np.arange(faces + 1) / faces, RECALLS) / faces
    best = best_f1(precision[0], recall)
    return ClassMetrics(faces, float(precision[0, best]), float(recall[best]), float(ap[0]), float(ap.mean()))


def _precision_curves(predicted: Sequence[Faces], labelled: Sequence[Labels], class_count: int) -> np.ndarray:
    """[10 IoU thresholds, RECALLS, classes] interpolated precision."""
    truth = _as_coco(labelled, class_count, "iscrowd", [item.ignored.astype(int) for item in labelled])
    found = _as_coco(predicted, class_count, "score", [item.scores for item in predicted])
    evaluator = COCOeval_faster(truth, found, "bbox", separate_eval=True)
    evaluator.params.recThrs = RECALLS
    evaluator.params.maxDets = [max(1, *map(len, predicted))]
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, 1e10]], ["all"]
    evaluator.evaluate()
    evaluator.accumulate()
    return np.asarray(evaluator.eval["precision"])[:, :, :, 0, 0]


def _as_coco(pictures: Sequence[Labels | Faces], class_count: int, field: str, values: list[np.ndarray]) -> COCO:
    boxes = np.concatenate([picture.boxes for picture in pictures], dtype=float)
    boxes[:, 2:] -= boxes[:, :2]
    labels = np.concatenate([picture.labels for picture in pictures])
    images = np.repeat(np.arange(len(pictures)), [len(picture.boxes) for picture in pictures])
    rows = zip(images.tolist(), labels.tolist(), boxes.tolist(), np.concatenate(values).tolist(), strict=True)
    # The area only sorts boxes into COCO's size ranges, and one range holds them all here.
    annotations: list[dict[str, Any]] = [
        {"id": number, "image_id": image, "category_id": label, "bbox": box, "area": 1.0, field: value}
        for number, (image, label, box, value) in enumerate(rows, start=1)
    ]
    return COCO(
        {
            "images": [{"id": image} for image in range(len(pictures))],
            "categories": [{"id": label} for label in range(class_count)],
            "annotations": annotations,
        }
    )
