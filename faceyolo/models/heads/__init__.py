"""The last row of a model: layers, a box coder and a score rule, which together give `Predictions`."""

from faceyolo.models.heads.base import Head
from faceyolo.models.heads.face import FaceHead
from faceyolo.models.heads.yolov5 import Detect

HEADS: dict[str, type[Head]] = {head.__name__: head for head in (Detect, FaceHead)}
