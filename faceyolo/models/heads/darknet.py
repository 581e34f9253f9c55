"""The anchor heads of YOLOv2 and YOLOv3: `Detect`'s layers with Darknet's decoding."""

import math
from dataclasses import replace

from torch import Tensor

from faceyolo.boxes import from_center
from faceyolo.config.model import ModelConfig
from faceyolo.models.heads import base
from faceyolo.models.heads.face import MAX_LOG_SIZE
from faceyolo.models.heads.yolov5 import Detect
from faceyolo.structures import Predictions, Priors


class DarknetCoder:
    """The centre is the cell's corner plus σ(t) cells, and the size is anchor × exp(t)."""

    def boxes(self, codes: Tensor, priors: Priors) -> Tensor:
        offsets, log_sizes = codes.chunk(2, -1)
        sizes = log_sizes.clamp(max=MAX_LOG_SIZE).exp() * priors.sizes
        return from_center(priors.centers + (offsets.sigmoid() - 0.5) * priors.strides, sizes)

    def landmarks(self, codes: Tensor, priors: Priors) -> Tensor:
        """From the cell's centre, in anchors or cells, whichever is larger: a small face lies anywhere in its cell."""
        return priors.centers[..., None, :] + codes * priors.strides[..., None].maximum(priors.sizes[..., None, :])


class Yolov3Head(Detect):
    """Classes are independent, so one box can score high for several."""

    def __init__(self, config: ModelConfig, channels: list[int], strides: list[int]) -> None:
        super().__init__(config, channels, strides)
        self.coder = DarknetCoder()
        self.traits = replace(self.traits, name=type(self).__name__, center_reach=0.5, size_reach=math.inf)


class Yolov2Head(Yolov3Head):
    """Classes compete through a softmax."""

    def __init__(self, config: ModelConfig, channels: list[int], strides: list[int]) -> None:
        super().__init__(config, channels, strides)
        self.score_rule = _quality_times_softmax


def _quality_times_softmax(predictions: Predictions) -> Tensor:
    return base.quality_scores(predictions) * predictions.class_logits.softmax(-1)
