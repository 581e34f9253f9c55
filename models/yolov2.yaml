# YOLOv2: Darknet-19, the passthrough layer and five anchors on one grid. See docs/lineage.md
nc: 1
landmarks: 5
activation: leaky
recipe: hyp.yolov2
conf: 0.3
iou: 0.45

anchors:  # Darknet's for COCO; train.py refits them if they do not suit the data
  - [18, 22, 60, 66, 107, 175, 252, 113, 313, 293]

backbone:
  - [-1, 1, Conv, [32, 3]]
  - [-1, 1, nn.MaxPool2d, [2]]  # stride 2
  - [-1, 1, Conv, [64, 3]]
  - [-1, 1, nn.MaxPool2d, [2]]  # stride 4
  - [-1, 1, Conv, [128, 3]]
  - [-1, 1, Bottleneck, [128, false]]  # a 1 x 1 and a 3 x 3, without a shortcut
  - [-1, 1, nn.MaxPool2d, [2]]  # stride 8
  - [-1, 1, Conv, [256, 3]]
  - [-1, 1, Bottleneck, [256, false]]
  - [-1, 1, nn.MaxPool2d, [2]]  # stride 16
  - [-1, 1, Conv, [512, 3]]
  - [-1, 2, Bottleneck, [512, false]]  # 11
  - [-1, 1, nn.MaxPool2d, [2]]  # stride 32
  - [-1, 1, Conv, [1024, 3]]
  - [-1, 2, Bottleneck, [1024, false]]

head:
  - [-1, 2, Conv, [1024, 3]]  # 15
  - [11, 1, Conv, [64, 1]]
  - [-1, 1, Passthrough, [2]]
  - [[-1, 15], 1, Concat, [1]]
  - [-1, 1, Conv, [1024, 3]]
  - [[-1], 1, Yolov2Head, [nc, anchors]]

assigner: yolov2
normalise: matches
loss:
  box: anchor_box
  obj: {type: squared_confidence, object_weight: 5, gain: 0.5}
  cls: softmax_class
  landmark: {type: wing, gain: 0.2}
