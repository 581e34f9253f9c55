# YOLOv1: 24 convolutions and two fully connected layers; 7 x 7 cells of two boxes. See docs/lineage.md
nc: 1
landmarks: 5
activation: leaky
input_size: 448
recipe: hyp.yolov1
conf: 0.2
iou: 0.4

backbone:  # the 20 convolutions that the paper pre-trains
  - [-1, 1, Conv, [64, 7, 2]]
  - [-1, 1, nn.MaxPool2d, [2]]  # stride 4
  - [-1, 1, Conv, [192, 3]]
  - [-1, 1, nn.MaxPool2d, [2]]  # stride 8
  - [-1, 1, Conv, [128, 1]]
  - [-1, 1, Conv, [256, 3]]
  - [-1, 1, Conv, [256, 1]]
  - [-1, 1, Conv, [512, 3]]
  - [-1, 1, nn.MaxPool2d, [2]]  # stride 16
  - [-1, 4, Bottleneck, [512, false]]  # four pairs of 1 x 1 and 3 x 3
  - [-1, 1, Conv, [512, 1]]
  - [-1, 1, Conv, [1024, 3]]
  - [-1, 1, nn.MaxPool2d, [2]]  # stride 32
  - [-1, 2, Bottleneck, [1024, false]]

head:
  - [-1, 1, Conv, [1024, 3]]
  - [-1, 1, Conv, [1024, 3, 2]]  # stride 64
  - [-1, 2, Conv, [1024, 3]]
  - [[-1], 1, Yolov1Head, [2, 4096, 0.5]]  # boxes a cell, hidden units, dropout

assigner: yolov1
normalise: matches
loss:
  box: {type: root_box, gain: 5}
  obj: {type: squared_confidence, linear: true, empty_weight: 0.5}
  cls: squared_class
  landmark: {type: wing, gain: 0.2}
