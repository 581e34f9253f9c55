"""YOLOv3's rule is YOLOv2's, over the anchors of all levels. YOLOv4 adds the other anchors that fit well."""

from pydantic import Field
from torch import Tensor

from faceyolo.assigners.yolov2 import Yolov2Assigner


class Yolov3Assigner(Yolov2Assigner):
    name = "yolov3"
    ignore_iou: float = Field(0.5, ge=0.1, le=1)
    shape_iou: float = Field(1.0, gt=0, le=1)
    """Also take every anchor whose shape has an IoU over this with the face. YOLOv4 has 0.213."""

    def choose(self, shape_ious: Tensor) -> Tensor:
        return super().choose(shape_ious) | (shape_ious > self.shape_iou)
