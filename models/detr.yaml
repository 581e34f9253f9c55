# DETR: ResNet-50, a transformer and Hungarian matching. It needs no NMS. See docs/lineage.md
nc: 1
landmarks: 5
activation: relu
recipe: hyp.detr
conf: 0.7
nms: false

backbone:
  - [-1, 1, Conv, [64, 7, 2]]
  - [-1, 1, nn.MaxPool2d, [3, 2, 1]]
  - [-1, 3, ResNetBlock, [256]]  # stride 4
  - [-1, 1, ResNetBlock, [512, 2]]
  - [-1, 3, ResNetBlock, [512]]  # stride 8
  - [-1, 1, ResNetBlock, [1024, 2]]
  - [-1, 5, ResNetBlock, [1024]]  # stride 16
  - [-1, 1, ResNetBlock, [2048, 2]]
  - [-1, 2, ResNetBlock, [2048]]  # stride 32

head:
  - [[-1], 1, DetrHead, [100, 256, 6, 6, 0.1]]  # queries, width, encoder and decoder layers, dropout

assigner: hungarian
normalise: matches
loss:
  box: {type: relative_box_l1, gain: 5}
  giou: {type: iou, kind: giou, gain: 2}
  cls: no_object_softmax
  landmark: {type: relative_landmark_l1, gain: 2.5}
