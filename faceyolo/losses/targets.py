"""`build_targets`: the one step from an assigner's matches to what loss terms read."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from faceyolo.boxes import IouKind, paired_iou
from faceyolo.structures import Matches, Predictions, Targets

RASTER = 4  # pixels a cell when ignored regions are painted


@dataclass(frozen=True)
class TargetRows:
    """One row a match, pairing a face with the prediction that answers for it."""

    predictions: Predictions  # all of them, [B, P]
    face_count: int  # F
    faces: Tensor  # [M]
    images: Tensor  # [M]
    priors: Tensor  # [M]
    boxes: Tensor  # [M, 4]
    labels: Tensor  # [M]
    landmarks: Tensor  # [M, K, 2]
    visible: Tensor  # [M, K]
    counted: Tensor  # [B, P] False for unmatched priors that are ignored

    @cached_property
    def matched(self) -> Predictions:
        return self.predictions.at(self.images, self.priors)

    @property
    def ones(self) -> Tensor:
        return self.boxes.new_ones(len(self.boxes))

    def best_of_face(self, values: Tensor) -> Tensor:
        """For each row, the largest of `values` [M], none negative, among the rows of its face."""
        return values.new_zeros(self.face_count).scatter_reduce_(0, self.faces, values, "amax")[self.faces]

    def iou(self, kind: IouKind = "iou") -> Tensor:
        return paired_iou(self.matched.boxes, self.boxes, kind)

    def per_prior(self, values: Tensor) -> Tensor:
        """Spread `values` [M] to [B, P], zero elsewhere. A prior that faces share takes their maximum."""
        return self._spread(values, 0, 1).squeeze(-1)

    def per_class(self, values: Tensor) -> Tensor:
        """Spread `values` [M] to [B, P, C], each at its face's class."""
        return self._spread(values, self.labels, self.predictions.class_logits.shape[-1])

    def _spread(self, values: Tensor, columns: Tensor | int, width: int) -> Tensor:
        batch, priors = self.counted.shape
        slots = (self.images * priors + self.priors) * width + columns
        dense = values.new_zeros(batch * priors * width).scatter_reduce_(0, slots, values.detach(), "amax")
        return dense.view(batch, priors, width)


def build_targets(predictions: Predictions, targets: Targets, matches: Matches) -> TargetRows:
    images = targets.images[matches.faces]
    counted = ~_in_ignored_region(predictions, targets)
    if matches.ignored is not None:
        counted &= ~matches.ignored
    counted[images, matches.priors] = counted.new_ones(())
    return TargetRows(
        predictions=predictions,
        face_count=len(targets),
        faces=matches.faces,
        images=images,
        priors=matches.priors,
        boxes=targets.boxes[matches.faces],
        labels=targets.labels[matches.faces],
        landmarks=targets.landmarks[matches.faces],
        visible=targets.visible[matches.faces],
        counted=counted,
    )


def _in_ignored_region(predictions: Predictions, targets: Targets) -> Tensor:
    """[B, P]: whether a prior's centre lies in an ignored box. Painted by a running sum, so in time linear in boxes."""
    batch, priors, _ = predictions.class_logits.shape
    if not len(targets.ignored_boxes) or not predictions.priors.levels:
        return targets.visible.new_zeros(batch, priors)
    height, width = predictions.image_size
    left, top = (targets.ignored_boxes[:, :2] / RASTER).floor().long().T
    right, bottom = (targets.ignored_boxes[:, 2:] / RASTER).ceil().long().T
    corners = targets.boxes.new_zeros(batch, height // RASTER + 2, width // RASTER + 2)
    for row, column, sign in ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1)):
        corners.index_put_((targets.ignored_images, row, column), corners.new_full((), sign), accumulate=True)
    x, y = (predictions.priors.centers / RASTER).long().T
    return corners.cumsum(1).cumsum(2)[:, y, x] > 0
