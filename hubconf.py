"""Entry points for `torch.hub.load(path_of_this_folder, "faceyolo", source="local")`."""

from pathlib import Path as _Path
from typing import Any as _Any

from faceyolo.inference.detector import FaceDetector as _FaceDetector

# The names above are private because torch.hub lists every public callable as a model.
dependencies = ["cv2", "numpy", "PIL", "onnxruntime", "platformdirs"]


def faceyolo(**options: _Any) -> _FaceDetector:
    """The shipped face detector. The options are FaceDetector's: img_size, conf, iou, device and so on."""
    return _FaceDetector(**options)


def custom(path: str | _Path, **options: _Any) -> _FaceDetector:
    """A face detector with the weights at `path`: a faceyolo or yolov5-face checkpoint, or an exported ONNX file."""
    return _FaceDetector(path, **options)
