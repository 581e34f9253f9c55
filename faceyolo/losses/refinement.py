"""What the landmark refiner learns from: patches of the batch's own faces, cut on the device."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from faceyolo.boxes import area
from faceyolo.geometry import PATCH_FACES, PATCH_OVERSAMPLING
from faceyolo.losses.averages import shared_count
from faceyolo.structures import Targets

PATCHES_PER_IMAGE = 4
FULL_WEIGHT_SIZE = 32  # pixels; smaller faces are drawn far less often, since their labels are coarse
SIZE_JITTER, CENTER_JITTER = 0.08, 0.05  # in face sizes, about as far as a detected box is off
DEGREES, TILT_DEGREES, TILT_SHARE = 10, 50, 0.15


class Patches(NamedTuple):
    pixels: Tensor  # [N, 3, side, side]
    points: Tensor  # [N, K, 2] from -1 to 1 across a patch
    visible: Tensor  # [N, K]

    def loss(self, predicted: Tensor) -> Tensor:
        """The mean distance, in face sizes."""
        distances = (predicted - self.points).norm(dim=-1) * (PATCH_FACES / 2)
        return (distances * self.visible).sum() / shared_count(self.visible.sum())


def cut_patches(images: Tensor, targets: Targets, side: int) -> Patches:
    """Around faces drawn at random from `images` [B, 3, H, W]. Their number is fixed, so the host never waits."""
    batch, _, height, width = images.shape
    count, device = PATCHES_PER_IMAGE * batch, images.device
    if not len(targets):
        points = images.new_zeros(count, *targets.landmarks.shape[1:])
        return Patches(images.new_zeros(count, 3, side, side), points, points[..., 0] > 0)

    sizes = area(targets.sizes).sqrt()
    shown = targets.visible.float().mean(1)  # faces that a crop has cut are rare in photos
    odds = ((sizes / FULL_WEIGHT_SIZE).clamp(max=1) * shown) ** 4 + 1e-9
    # From the CPU's generator, which the trainer seeds for each step and rank, so every device cuts the same patches.
    draws = torch.rand((), device="cpu"), torch.randn(count, 3, device="cpu"), torch.rand(2, count, device="cpu")
    first_mark, noise, (tilted, turn) = (draw.to(device, non_blocking=True) for draw in draws)
    marks = (torch.arange(count, device=device) + first_mark) / count
    faces = torch.searchsorted(odds.cumsum(0), marks * odds.sum()).clamp(max=len(targets) - 1)

    centers = targets.centers[faces] + CENTER_JITTER * sizes[faces, None] * noise[:, :2]
    reaches = PATCH_FACES / 2 * sizes[faces].clamp(min=1) * (SIZE_JITTER * noise[:, 2]).exp()
    angles = (2 * turn - 1) * math.radians(1) * torch.where(tilted < TILT_SHARE, TILT_DEGREES, DEGREES)
    rotations = torch.stack([angles.cos(), angles.sin(), -angles.sin(), angles.cos()], 1).view(-1, 2, 2)
    points = (targets.landmarks[faces] - centers[:, None]) @ rotations.mT / reaches[:, None, None]

    fine = PATCH_OVERSAMPLING * side
    steps = (2 * torch.arange(fine, device=device) + 1) / fine - 1
    axes = rotations * reaches[:, None, None]
    x, y = (
        (centers[:, axis, None] + steps * axes[:, 0, axis, None])[:, None] + (steps * axes[:, 1, axis, None])[..., None]
        for axis in (0, 1)
    )
    # With the images stacked as one tall picture, one call samples every patch without copying an image for each.
    y = y.clamp(0.5, height - 0.5) + height * targets.images[faces, None, None]
    grid = torch.stack([x * (2 / width) - 1, y * (2 / (batch * height)) - 1], -1).view(1, -1, fine, 2)
    tall = images.transpose(0, 1).reshape(1, 3, -1, width)
    pixels = avg_pool2d(grid_sample(tall, grid, padding_mode="border", align_corners=False), PATCH_OVERSAMPLING)
    pixels = pixels.view(3, count, side, side).transpose(0, 1).contiguous(memory_format=torch.channels_last)
    return Patches(pixels, points, targets.visible[faces])
