"""Overlap of xyxy tensors, pair by pair, with broadcasting.

torchvision's IoU losses assign through boolean masks, each of which makes a GPU wait for the host; these do not.
"""

import math
from typing import Literal

import torch
from torch import Tensor

IouKind = Literal["iou", "giou", "diou", "ciou"]
EPSILON = 1e-7


def from_center(centers: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centers - sizes / 2, centers + sizes / 2], -1)


def paired_iou(first: Tensor, second: Tensor, kind: IouKind = "iou") -> Tensor:
    """[..., 4] and [..., 4] to [...]: IoU, or its generalised, distance or complete form."""
    (first_low, first_high), (second_low, second_high) = first.chunk(2, -1), second.chunk(2, -1)
    first_size, second_size = first_high - first_low, second_high - second_low
    intersection = area((first_high.minimum(second_high) - first_low.maximum(second_low)).clamp(min=0))
    union = area(first_size) + area(second_size) - intersection + EPSILON
    iou = intersection / union
    if kind == "iou":
        return iou

    hull = first_high.maximum(second_high) - first_low.minimum(second_low)
    if kind == "giou":
        return iou - 1 + union / (area(hull) + EPSILON)

    center_gap = (first_low + first_high - second_low - second_high) / 2
    diou = iou - center_gap.square().sum(-1) / (hull.square().sum(-1) + EPSILON)
    if kind == "diou":
        return diou

    aspect_gap = (2 / math.pi * (_aspect_angle(first_size) - _aspect_angle(second_size))).square()
    trade_off = (aspect_gap / (1 - iou + aspect_gap + EPSILON)).detach()
    return diou - trade_off * aspect_gap


def area(sizes: Tensor) -> Tensor:
    # Not prod(), whose backward pass asks the host whether any factor is zero.
    return sizes[..., 0] * sizes[..., 1]


def _aspect_angle(sizes: Tensor) -> Tensor:
    return torch.atan(sizes[..., 0] / (sizes[..., 1] + EPSILON))
