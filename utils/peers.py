"""YuNet and SCRFD from their ONNX files, as yardsticks for faceyolo's speed and accuracy.

Each gets its usual input (one bilinear resize, black padding right and below), every core, and a decode that
thresholds first, so that a comparison is with the peer at its best.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from faceyolo.errors import InputError
from faceyolo.faces import Faces
from faceyolo.geometry import round_up
from faceyolo.inference import postprocess
from faceyolo.inference.device import core_count

if TYPE_CHECKING:
    import onnxruntime

STRIDES = (8, 16, 32)
NMS_IOU = 0.45
YUNET_OUTPUTS = [f"{kind}_{stride}" for stride in STRIDES for kind in ("cls", "obj", "bbox", "kps")]
SCRFD_OUTPUTS = [f"{kind}_{stride}" for stride in STRIDES for kind in ("score", "bbox", "kps")]

Level = tuple[np.ndarray, np.ndarray, np.ndarray]  # scores [N], xyxy [N, 4] and points [N, 5, 2], in strides


class Peer:
    """`Peer("yunet_n_dynamic.onnx")(bgr) -> Faces`. The file's output names tell which detector it is."""

    def __init__(self, path: str | Path, img_size: int = 640, conf: float = 0.5) -> None:
        self.img_size, self.conf = img_size, conf
        self.session = _open(Path(path))
        outputs = {output.name for output in self.session.get_outputs()}
        self.is_yunet = outputs >= set(YUNET_OUTPUTS)
        if not (self.is_yunet or outputs >= set(SCRFD_OUTPUTS)):
            raise InputError(f"{path} is neither YuNet nor SCRFD with landmarks: its outputs are {sorted(outputs)}")
        source = self.session.get_inputs()[0]
        self.input_name = source.name
        self.fixed_shape = source.shape[2:] if all(isinstance(side, int) for side in source.shape[2:]) else None

    def __call__(self, image: np.ndarray) -> Faces:
        height, width = image.shape[:2]
        scale = min([self.img_size, *(self.fixed_shape or [])]) / max(height, width)
        size = max(1, round(width * scale)), max(1, round(height * scale))
        blob = self._blob(cv2.resize(image, size))
        names, decode = (YUNET_OUTPUTS, decode_yunet) if self.is_yunet else (SCRFD_OUTPUTS, decode_scrfd)
        outputs = [output[0] for output in self.session.run(names, {self.input_name: blob})]

        each = len(names) // len(STRIDES)
        to_source = np.array([width / size[0], height / size[1]] * 2, np.float32)
        levels = []
        for index, stride in enumerate(STRIDES):
            scores, boxes, points = decode(outputs[index * each :][:each], blob.shape[3] // stride, self.conf)
            levels.append((scores, boxes * (stride * to_source), points * (stride * to_source[:2])))
        scores, boxes, points = map(np.concatenate, zip(*levels, strict=True))
        faces = Faces(boxes, scores, points, np.zeros(len(scores), np.int64))
        return postprocess.finish(postprocess.suppress(faces, NMS_IOU), width, height)

    def _blob(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        shape = self.fixed_shape or (round_up(height, STRIDES[-1]), round_up(width, STRIDES[-1]))
        blob = np.zeros((1, 3, *shape), np.float32)
        planes = cv2.split(image)
        for channel, plane in zip(blob[0], planes if self.is_yunet else planes[::-1], strict=True):
            channel[:height, :width] = plane
        if not self.is_yunet:
            blob -= 127.5
            blob *= 1 / 128
        return blob


def decode_yunet(outputs: list[np.ndarray], columns: int, conf: float) -> Level:
    """One prior a cell: a centre offset, a log size and point offsets."""
    classes, objectness, boxes, points = outputs
    squared_scores = (classes * objectness).ravel()
    rows = np.flatnonzero(squared_scores > conf**2)
    cells, boxes = _cells(rows, columns), boxes[rows]
    centres, halves = cells + boxes[:, :2], np.exp(boxes[:, 2:]) / 2
    corners = np.hstack([centres - halves, centres + halves])
    return np.sqrt(squared_scores[rows]), corners, cells[:, None] + points[rows].reshape(-1, 5, 2)


def decode_scrfd(outputs: list[np.ndarray], columns: int, conf: float) -> Level:
    """Two priors a cell: distances to the four sides, and point offsets."""
    scores, sides, points = outputs
    rows = np.flatnonzero(scores > conf)
    cells, sides = _cells(rows // 2, columns), sides[rows]
    corners = np.hstack([cells - sides[:, :2], cells + sides[:, 2:]])
    return scores[rows, 0], corners, cells[:, None] + points[rows].reshape(-1, 5, 2)


def _cells(indices: np.ndarray, columns: int) -> np.ndarray:
    return np.array([indices % columns, indices // columns], np.float32).T


def _open(path: Path) -> "onnxruntime.InferenceSession":
    import onnxruntime  # only after faceyolo.inference, which turns its telemetry off

    if not path.is_file():
        raise InputError(f"{path} does not exist")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = core_count()
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f"{path} is not an ONNX file that ONNX Runtime opens: {error}") from None
