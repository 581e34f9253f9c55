"""The two layouts of our ONNX files, as modules around a network."""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, pad

from faceyolo.geometry import GREY
from faceyolo.inference.postprocess import REDUCTION, SCALE_OVERLAP
from faceyolo.inference.sparse_head import SparseFaceHead
from faceyolo.inference.torch_backend import decode_above
from faceyolo.models.heads.base import class_scores, quality_scores, quality_times_class_scores
from faceyolo.models.heads.face import FaceHead
from faceyolo.models.network import Network
from faceyolo.models.refiner import LAST_MAP_SIDE, Refiner

REDUCED_COPIES = 2  # in the rows layout; they reach 16 times `largest_face`


class RowsGraph(nn.Module):
    """yolov5-face's layout: a row for every prior, of cx, cy, w, h, objectness, landmarks and class scores.

    Other programs run this layout once, so it searches the reduced copies for `largest_face` itself.
    """

    inputs, outputs = ("input",), ("output",)

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.limit = None if network.config.input_size else network.config.largest_face

    def forward(self, images: Tensor) -> Tensor:
        if not self.limit:
            return self._rows(images)
        rows, stride = [self._rows(images, sides=(0, self.limit))], self.network.stride
        for copy in range(1, REDUCED_COPIES + 1):
            images = avg_pool2d(images, REDUCTION, ceil_mode=True)
            right, bottom = (stride - 1 - (side - 1) % stride for side in (images.shape[3], images.shape[2]))
            images = pad(images, (0, right, 0, bottom), value=GREY / 255)
            sides = SCALE_OVERLAP * self.limit / REDUCTION, self.limit if copy < REDUCED_COPIES else math.inf
            rows.append(self._rows(images, REDUCTION**copy, sides))
        return torch.cat(rows, 1)

    def _rows(self, images: Tensor, scale: int = 1, sides: tuple[float, float] | None = None) -> Tensor:
        """With coordinates multiplied by `scale`, and no objectness where a box's longer side is outside `sides`."""
        predictions = self.network(images)
        boxes, scores = predictions.boxes, predictions.scores
        # Consumers filter on objectness, and multiply it by the class column for the score.
        if predictions.score_rule is quality_times_class_scores:
            objectness, classes = quality_scores(predictions), class_scores(predictions)
        elif self.network.config.nc == 1:
            objectness, classes = scores, scores.clamp(1, 1)  # ones_like would fix the traced batch size
        else:
            objectness = scores.amax(-1, keepdim=True)
            classes = scores / objectness.clamp(min=1e-30)
        centers, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
        landmarks = [predictions.landmarks.flatten(2)] if self.network.config.landmarks else []
        if sides:
            longer = sizes.amax(-1, keepdim=True)
            objectness = objectness * (longer > sides[0]).float() * (longer < sides[1]).float()
            centers, sizes, *landmarks = (scale * part for part in (centers, sizes, *landmarks))
        return torch.cat([centers, sizes, objectness, *landmarks, classes], -1)


class FastGraph(nn.Module):
    """FaceDetector's layout: one picture and a threshold in, and only what passes it decoded."""

    inputs = ("input", "conf")

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        # Gathering from a tensor of width 0 crashes ONNX Runtime, so a model without landmarks has no such output.
        self.outputs = ("labels", "scores", "boxes", "landmarks")[: 4 if network.config.landmarks else 3]

    def forward(self, images: Tensor, conf: Tensor) -> tuple[Tensor, ...]:
        boxes, scores, landmarks, labels = self.candidates(images, conf)
        return (labels, scores, boxes, landmarks)[: len(self.outputs)]

    def candidates(self, images: Tensor, conf: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return decode_above(self.network(images), conf)


class SparseGraph(FastGraph):
    """The same results for a network that ends in a FaceHead, without the outputs of priors that do not pass."""

    def __init__(self, network: Network) -> None:
        assert isinstance(network.head, FaceHead)
        super().__init__(deepcopy(network))
        self.head = SparseFaceHead(network.head)
        self.network.model[-1] = nn.Identity()

    def candidates(self, images: Tensor, conf: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.head(self.network(images), conf)


class RefinerGraph(nn.Module):
    """Patches in, points out. The last layer runs as a convolution, so that int8 reaches all that come before it."""

    inputs, outputs = ("input",), ("points",)

    def __init__(self, refiner: Refiner) -> None:
        super().__init__()
        self.trunk, self.bias = refiner.trunk, refiner.points.bias
        self.kernel = refiner.gain * refiner.points.weight.unflatten(1, (-1, LAST_MAP_SIDE, LAST_MAP_SIDE))

    def forward(self, patches: Tensor) -> Tensor:
        return conv2d(self.trunk(patches), self.kernel, self.bias).reshape(-1, len(self.kernel) // 2, 2)
