# ATSS on the network of fcos.yaml. Its priors are the head's squares of 3 strides; the paper's 8 are large for faces.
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

head:  # a feature pyramid of one width, since the levels share the head's weights
  - [7, 1, Conv, [64, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [5, 1, Conv, [64, 1]]
  - [[-1, -2], 1, Add, []]  # 11
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [3, 1, Conv, [64, 1]]
  - [[-1, -2], 1, Add, []]
  - [-1, 1, Conv, [64, 3]]  # 15: stride 8
  - [11, 1, Conv, [64, 3]]  # 16: stride 16
  - [8, 1, Conv, [64, 3]]  # 17: stride 32
  - [-1, 1, Conv, [64, 3, 2]]  # 18: stride 64
  - [-1, 1, Conv, [64, 3, 2]]  # 19: stride 128
  - [[15, 16, 17, 18, 19], 1, FcosHead, [4]]

assigner: atss
normalise: matches
loss:
  box: {type: centered_iou, kind: giou, gain: 2.0}
  cls: {type: focal, gain: 1.0}
  centerness: {type: centerness, gain: 1.0}
  landmark: {type: landmark_l1, gain: 4.0}
