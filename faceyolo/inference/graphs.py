"""The two layouts of our ONNX files, as modules around a network."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from faceyolo.inference.sparse_head import SparseFaceHead
from faceyolo.inference.torch_backend import decode_above
from faceyolo.models.heads.base import class_scores, quality_scores, quality_times_class_scores
from faceyolo.models.heads.face import FaceHead
from faceyolo.models.network import Network


class RowsGraph(nn.Module):
    """yolov5-face's layout: a row for every prior, of cx, cy, w, h, objectness, landmarks and class scores."""

    inputs, outputs = ("input",), ("output",)

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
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
