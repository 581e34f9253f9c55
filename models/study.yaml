# The small network that utils/compare_assigners.py trains. A change here outdates the table in docs/assigners.md.
nc: 1
landmarks: 5
activation: relu
recipe: hyp.study
conf: 0.4
iou: 0.4

backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [48, 3, 2]]
  - [-1, 1, RepConv, [48]]  # 3: stride 8
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 2, RepConv, [64]]  # 5: stride 16
  - [-1, 1, Conv, [96, 3, 2]]
  - [-1, 2, RepConv, [96]]  # 7: stride 32
  - [-1, 1, Conv, [96, 3, 2]]
  - [-1, 2, RepConv, [96]]  # 9: stride 64

head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 7], 1, Add, []]
  - [-1, 1, RepConv, [96]]  # 12: stride 32
  - [-1, 1, Conv, [64, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 5], 1, Add, []]
  - [-1, 1, RepConv, [64]]  # 16: stride 16
  - [-1, 1, Conv, [48, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 3], 1, Add, []]
  - [-1, 1, RepConv, [48]]  # 20: stride 8
  - [[20, 16, 12, 9], 1, FaceHead, [2]]

assigner: {type: nearest, smallest: 1.6, overlap: 2.0, radius: 0.4}
normalise: matches
loss:
  box: {type: iou, kind: diou, gain: 1.5}
  cls: {type: quality_focal, beta: 2.0, gain: 7.0}
  landmark: {type: landmark_l1, full_weight_size: 48, gain: 6.0}
