"""The last row of a model: layers, a box coder and a score rule, which together give `Predictions`."""

from faceyolo.models.heads.base import Head
from faceyolo.models.heads.darknet import Yolov2Head, Yolov3Head
from faceyolo.models.heads.defcn import DefcnHead, FilteredFaceHead
from faceyolo.models.heads.detr import DetrHead
from faceyolo.models.heads.face import FaceHead
from faceyolo.models.heads.fcos import FcosHead
from faceyolo.models.heads.yolov1 import Yolov1Head
from faceyolo.models.heads.yolov5 import Detect
from faceyolo.models.heads.yolox import DecoupledHead

HEADS: dict[str, type[Head]] = {
    head.__name__: head
    for head in (
        Detect,
        FaceHead,
        FcosHead,
        DecoupledHead,
        DefcnHead,
        FilteredFaceHead,
        Yolov1Head,
        Yolov2Head,
        Yolov3Head,
        DetrHead,
    )
}
