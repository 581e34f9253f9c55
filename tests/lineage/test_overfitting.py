"""Each method's own assigner and loss can learn a small batch until the detector finds exactly its faces."""

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from faceyolo.config.recipe import Recipe
from faceyolo.inference.detector import FaceDetector
from faceyolo.training.learner import Learner

FACES = [[(8, 10, 40, 50), (70, 66, 120, 124)], [(74, 12, 110, 56)]]
LABELS = [0, 1, 1]
COLOURS = [(250, 190, 40), (40, 120, 250)]
SMALL_DETR = [[[-1], 1, "DetrHead", [8, 256, 10, 20, 0]]]
RUNS = {
    "yolov1": ("yolov1", {}, 200, 0.001),
    "yolov2": ("yolov2", {}, 120, 0.01),
    "yolov3": ("yolov3", {}, 120, 0.01),
    "yolov4's rule": ("yolov3", {"assigner": {"type": "yolov3", "shape_iou": 0.213}}, 120, 0.01),
    "detr": ("detr", {"head": SMALL_DETR}, 200, 0.003),
    "yolov3 on FaceHead": ("study", {"assigner": "yolov3", "width": 0.25}, 120, 0.01),
    "hungarian on FaceHead": ("study", {"assigner": "hungarian", "width": 0.25, "nms": False}, 120, 0.01),
}


@pytest.mark.parametrize("run", RUNS)
def test_learns_a_small_batch(run, narrow, targets_of):
    name, changes, steps, rate = RUNS[run]
    network, targets = narrow(name, nc=2, **changes), targets_of(*FACES, labels=LABELS)
    pictures = np.random.default_rng(0).integers(0, 60, (len(FACES), 128, 128, 3), np.uint8)
    for image, (left, top, right, bottom), label in zip(targets.images, targets.boxes.int(), LABELS, strict=True):
        pictures[image, top:bottom, left:right] = COLOURS[label]
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 0.5

    recipe = Recipe(optimizer="adamw", lr0=rate, lrf=0, momentum=0.8, warmup_bias_lr=0, clip_norm=1)
    learner = Learner(network, recipe, torch.device("cpu"))
    for step in range(steps):
        if step == steps // 2:  # on so few cells, the statistics that BatchNorm keeps differ from a batch's
            for module in network.modules():
                module.training &= not isinstance(module, torch.nn.BatchNorm2d)
        learner.learn_from(torch.from_numpy(pictures), targets)
        learner.update(step / steps, min((step + 1) / 10, 1))

    detector = FaceDetector(network, img_size=128)
    for image, picture in enumerate(pictures):
        found, here = detector(picture[..., ::-1].copy()), targets.images == image
        assert len(found) == here.sum()
        overlaps, nearest = box_iou(targets.boxes[here], torch.from_numpy(found.boxes)).max(1)
        assert overlaps.min() > 0.7
        assert found.labels[nearest.numpy()].tolist() == targets.labels[here].tolist()
        assert np.abs(found.landmarks[nearest.numpy()] - targets.landmarks[here].numpy()).mean() < 3
