# YOLOv3: Darknet-53 and three levels of three anchors. See docs/lineage.md
nc: 1
landmarks: 5
activation: leaky
recipe: hyp.yolov3
conf: 0.5
iou: 0.45

anchors:  # the paper's, for COCO; train.py refits them if they do not suit the data
  - [10, 13, 16, 30, 33, 23]
  - [30, 61, 62, 45, 59, 119]
  - [116, 90, 156, 198, 373, 326]

backbone:
  - [-1, 1, Conv, [32, 3]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Bottleneck, [64]]  # 2: stride 2
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 2, Bottleneck, [128]]  # 4: stride 4
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 8, Bottleneck, [256]]  # 6: stride 8
  - [-1, 1, Conv, [512, 3, 2]]
  - [-1, 8, Bottleneck, [512]]  # 8: stride 16
  - [-1, 1, Conv, [1024, 3, 2]]
  - [-1, 4, Bottleneck, [1024]]  # 10: stride 32

head:
  - [-1, 2, Bottleneck, [1024, false]]
  - [-1, 1, Conv, [512, 1]]
  - [-1, 1, Conv, [1024, 3]]  # 13: stride 32
  - [-2, 1, Conv, [256, 1]]
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 8], 1, Concat, [1]]
  - [-1, 2, Bottleneck, [512, false]]
  - [-1, 1, Conv, [256, 1]]
  - [-1, 1, Conv, [512, 3]]  # 19: stride 16
  - [-2, 1, Conv, [128, 1]]
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 6], 1, Concat, [1]]
  - [-1, 2, Bottleneck, [256, false]]
  - [-1, 1, Conv, [128, 1]]
  - [-1, 1, Conv, [256, 3]]  # 25: stride 8
  - [[25, 19, 13], 1, Yolov3Head, [nc, anchors]]

assigner: yolov3  # YOLOv4's rule: {type: yolov3, shape_iou: 0.213}
normalise: matches
loss:
  box: {type: anchor_box, logistic_centers: true}
  obj: binary_objectness
  cls: multi_label_class
  landmark: {type: wing, gain: 0.2}
