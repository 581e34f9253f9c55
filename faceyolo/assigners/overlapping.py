"""Darknet's ignore rule: which predictions overlap a face well, wherever their priors lie."""

import math

import torch
from torch import Tensor

from faceyolo.boxes import area, paired_iou
from faceyolo.structures import Predictions, Targets

BANDS = 64


def overlapping(predictions: Predictions, targets: Targets, threshold: float) -> Tensor:
    """[B, P]: whether a predicted box has an IoU over `threshold` with any face of its image.

    Such a box has about the face's area and centre. So boxes are sorted by image, band of area and x, and each face
    is compared only with two short runs of that order.
    """
    batch, priors, _ = predictions.box_codes.shape
    boxes, width = predictions.boxes.flatten(0, 1), predictions.image_size[1]
    log_band = max(-2 * math.log(threshold), 0.5)  # covers the areas from threshold to 1 / threshold of a face's

    def key(images: Tensor, band: Tensor, x: Tensor) -> Tensor:
        return (images * (BANDS + 1) + band) * (width + 1) + x.clamp(0, width).long()

    def band_of(areas: Tensor) -> Tensor:
        return (areas.log() / log_band).nan_to_num().clamp(0, BANDS - 1).long()

    images = torch.arange(batch * priors, device=boxes.device) // priors
    left, top, right, bottom = boxes.T
    keys, order = key(images, band_of((right - left) * (bottom - top)), (left + right).nan_to_num() / 2).sort()

    bands = band_of(area(targets.sizes) * threshold)[:, None] + torch.arange(2, device=boxes.device)
    x, reach = targets.centers[:, :1], targets.sizes[:, :1] * (1 - threshold) / (2 * threshold)
    starts = torch.searchsorted(keys, key(targets.images[:, None], bands, x - reach)).flatten()
    stops = torch.searchsorted(keys, key(targets.images[:, None], bands, x + reach), right=True).flatten()

    runs = torch.repeat_interleave(stops - starts)
    shifts = stops - (stops - starts).cumsum(0)
    slots = order[torch.arange(len(runs), device=boxes.device) + shifts[runs]]
    iou = paired_iou(boxes.index_select(0, slots), targets.boxes.index_select(0, runs // 2))
    return boxes.new_zeros(batch * priors).scatter_reduce_(0, slots, iou, "amax").view(batch, priors) > threshold
