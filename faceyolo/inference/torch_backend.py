"""Running a network on PyTorch."""

import math
import warnings
from dataclasses import replace
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faceyolo.faces import Faces
from faceyolo.inference.backend import BLUR_CONF, ModelInfo
from faceyolo.models.network import Network, rgb_input
from faceyolo.structures import Predictions

IMPORTED_PADDING = 64  # yolov5-face tests with this, and its released weights lose AP with less
MAX_CUDA_GRAPHS = 32


def describe(network: Network) -> ModelInfo:
    config = network.config
    # A focal loss hardly pushes low scores down, so at BLUR_CONF such a model would hide most of a picture.
    is_focal = any("focal" in term.type for term in config.loss.values())
    return ModelInfo(
        names=config.class_names,
        landmarks=config.landmarks,
        flip_order=config.flip_order,
        conf=config.conf,
        iou=config.iou,
        nms=config.nms,
        vote=config.vote,
        stride=math.lcm(network.stride, IMPORTED_PADDING if config.single_class_score else 1),
        input_size=[config.input_size] * 2 if config.input_size else None,
        blur_conf=0.4 * config.conf if is_focal else min(config.conf, BLUR_CONF),
        largest_face=config.largest_face,
        patch_side=network.refiner.side if network.refiner and config.use_refiner else None,
    )


def network_input(canvases: Tensor) -> Tensor:
    """BGR uint8 [B, H, W, 3] as RGB [B, 3, H, W] from 0 to 1. In memory the channels stay last."""
    return rgb_input(canvases.flip(3))


def decode_above(predictions: Predictions, conf: Tensor | float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Boxes, scores, landmarks and labels of a one-image batch. Only the priors that pass `conf` are decoded."""
    scores = predictions.scores[0]
    priors = (scores.amax(1) > conf).nonzero()[:, 0]
    chosen = predictions.at(torch.zeros_like(priors), priors)
    scores, labels = scores[priors].max(1)
    return chosen.boxes, scores, chosen.landmarks, labels


class TorchBackend:
    """Runs the network where it lies, in half precision on a GPU.

    With `cuda_graphs`, whose weights must then stay as they are, each input size is recorded once and replayed.
    """

    name = "torch"

    def __init__(self, network: Network, cuda_graphs: bool = False) -> None:
        self.network = network
        self.info = describe(network)
        self.device = next(network.parameters()).device
        self._graph_limit = MAX_CUDA_GRAPHS if cuda_graphs else 0
        self._graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Predictions]] = {}
        self._lock = Lock()  # one picture already takes every core, or the GPU

    @torch.no_grad()
    def candidates(self, canvas: np.ndarray, conf: float, one_core: bool) -> Faces:
        pixels = torch.from_numpy(canvas)[None]
        with self._lock:
            if pixels.shape in self._graphs or len(self._graphs) < self._graph_limit:
                predictions = self._replay(pixels)
            else:
                predictions = self._predict(pixels.to(self.device))
            boxes, scores, landmarks, labels = (part.cpu().numpy() for part in decode_above(predictions, conf))
        return Faces(boxes, scores, landmarks, labels, tuple(self.info.names))

    @torch.no_grad()
    def refine(self, patches: np.ndarray, one_core: bool) -> np.ndarray:
        assert self.network.refiner
        with self._lock:
            return self._run(self.network.refiner, torch.from_numpy(patches).to(self.device)).cpu().numpy()

    def _predict(self, pixels: Tensor) -> Predictions:
        return self._run(self.network, pixels)

    def _run(self, network: nn.Module, pixels: Tensor) -> Any:
        training = [module for module in network.modules() if module.training]
        if training:
            network.eval()
        try:
            # Autocast's weight cache would hand a CUDA graph memory that is later freed.
            with torch.autocast(self.device.type, torch.float16, self.device.type == "cuda", cache_enabled=False):
                return network(network_input(pixels))
        finally:
            for module in training:
                module.training = True

    def _replay(self, pixels: Tensor) -> Predictions:
        with torch.cuda.device(self.device):
            if pixels.shape not in self._graphs:
                try:
                    self._graphs[pixels.shape] = self._record(pixels.to(self.device))
                except RuntimeError as error:
                    warnings.warn(f"running without CUDA graphs, which is slower: {error}", stacklevel=1)
                    self._graph_limit = 0
                    return self._predict(pixels.to(self.device))
            graph, recorded_pixels, predictions = self._graphs[pixels.shape]
            recorded_pixels.copy_(pixels)
            graph.replay()
        return replace(predictions)  # a copy that has not cached an earlier picture's scores

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        """One for all recordings: memory that one stream has freed is not handed to another."""
        return torch.cuda.Stream(self.device)

    def _record(self, pixels: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Predictions]:
        # Graphs can share their memory, since each one's output is read before another runs.
        pool = next((graph.pool() for graph, _, _ in self._graphs.values()), None)
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):  # around the recording too, which does not switch back if it fails
            self._predict(pixels)  # cuDNN sets itself up on first use, which cannot be recorded
            with torch.cuda.graph(graph, pool=pool, stream=self._stream, capture_error_mode="thread_local"):
                predictions = self._predict(pixels)
        return graph, pixels, predictions
