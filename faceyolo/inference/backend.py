"""What FaceDetector needs from a runtime."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from faceyolo.errors import InputError
from faceyolo.faces import Faces

BLUR_CONF = 0.1


class ConversionError(InputError):
    """The network has no ONNX form, or that gives other results."""


@dataclass(frozen=True)
class ModelInfo:
    """What pre- and post-processing must know about a model. ONNX files carry it as metadata."""

    names: list[str]
    landmarks: int
    flip_order: list[int] | None
    conf: float
    iou: float
    nms: bool
    stride: int
    """The input's sides are padded to multiples of this."""
    input_size: list[int] | None
    """Width and height, if the model accepts no others."""
    blur_conf: float = BLUR_CONF
    """The threshold at which a missed face matters more than a false one."""
    largest_face: int | None = None
    """Larger faces, in input pixels, are sought in a reduced copy of the picture."""
    reduces_itself: bool = False
    """Whether the model makes and searches those copies within its graph."""
    patch_side: int | None = None
    """The input size of the landmark refiner, if the model has one."""
    vote: bool = False
    """Whether the boxes that NMS drops adjust the survivor's box and score."""


class Backend(Protocol):
    name: str
    info: ModelInfo

    def candidates(self, canvas: np.ndarray, conf: float, one_core: bool) -> Faces:
        """Everything that scores above `conf` on a BGR uint8 canvas, before NMS. Safe to call from several threads.

        `one_core` says that other pictures are keeping the other cores busy.
        """

    def refine(self, patches: np.ndarray, one_core: bool) -> np.ndarray:
        """The refiner's points [N, K, 2] on BGR uint8 patches, from -1 to 1 across each."""
