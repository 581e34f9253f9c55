# faceyolo-n's design, wider and deeper, with a residual stage at stride 4.
nc: 1
landmarks: 5
activation: relu
recipe: hyp.fast
conf: 0.55
iou: 0.4
largest_face: 160

backbone:
  - [-1, 1, Conv, [24, 3, 2]]
  - [-1, 1, Conv, [48, 3, 2]]
  - [-1, 1, RepConv, [48]]  # 2: stride 4
  - [-1, 1, Conv, [80, 3, 2]]
  - [-1, 3, RepConv, [80]]  # 4: stride 8
  - [-1, 1, Conv, [112, 3, 2]]
  - [-1, 3, RepConv, [112]]  # 6: stride 16
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 3, RepConv, [128]]  # 8: stride 32
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 2, RepConv, [128]]  # 10: stride 64

head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 8], 1, Add, []]
  - [-1, 1, RepConv, [128]]  # 13: stride 32
  - [-1, 1, Conv, [112, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 6], 1, Add, []]
  - [-1, 2, RepConv, [112]]  # 17: stride 16
  - [-1, 1, Conv, [80, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Add, []]
  - [-1, 2, RepConv, [80]]  # 21: stride 8
  - [[21, 17, 13, 10], 1, FaceHead, [2]]

assigner: nearest
normalise: matches
loss:
  box: {type: iou, kind: diou, gain: 1.5}
  cls: {type: quality_focal, gain: 7.0}
  landmark: {type: landmark_l1, gain: 6.0}
