# A small YOLOX: a CSP backbone, a path-aggregation neck, the decoupled head and SimOTA.
nc: 1
landmarks: 5
recipe: hyp.fast
conf: 0.4
iou: 0.4

backbone:
  - [-1, 1, StemBlock, [32]]
  - [-1, 1, C3, [32]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 2, C3, [64]]  # 3: stride 8
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 3, C3, [128]]  # 5: stride 16
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 1, C3, [256]]  # 7: stride 32

head:
  - [-1, 1, SPPF, [256]]
  - [-1, 1, Conv, [128, 1]]  # 9
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 5], 1, Concat, [1]]
  - [-1, 1, C3, [128, false]]
  - [-1, 1, Conv, [64, 1]]  # 13
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 3], 1, Concat, [1]]
  - [-1, 1, C3, [64, false]]  # 16: stride 8
  - [-1, 1, Conv, [64, 3, 2]]
  - [[-1, 13], 1, Concat, [1]]
  - [-1, 1, C3, [128, false]]  # 19: stride 16
  - [-1, 1, Conv, [128, 3, 2]]
  - [[-1, 9], 1, Concat, [1]]
  - [-1, 1, C3, [256, false]]  # 22: stride 32
  - [[16, 19, 22], 1, DecoupledHead, [64]]

assigner: simota
normalise: matches
loss:
  box: {type: squared_iou, gain: 5.0}
  obj: {type: binary_objectness, gain: 1.0}
  cls: {type: class_iou, gain: 1.0}
  landmark: {type: landmark_l1, gain: 8.0}
