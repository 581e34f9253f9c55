# faceyolo-n's design, wider and deeper, with a residual stage at stride 4.
nc: 1
landmarks: 5
activation: relu
recipe: hyp.fast
conf: 0.58
iou: 0.4
vote: true
largest_face: 112
refiner: [24, 48, 96, 128]

backbone:
  - [-1, 1, Conv, [24, 3, 2]]
  - [-1, 1, Conv, [48, 3, 2]]
  - [-1, 1, RepConv, [48]]  # 2: stride 4
  - [-1, 1, Conv, [80, 3, 2]]
  - [-1, 3, RepConv, [80]]  # 4: stride 8
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 3, RepConv, [128]]  # 6: stride 16
  - [-1, 1, Conv, [160, 3, 2]]
  - [-1, 3, RepConv, [160]]  # 8: stride 32

head:
  - [-1, 1, Conv, [128, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 6], 1, Add, []]
  - [-1, 2, RepConv, [128]]  # 12: stride 16
  - [-1, 1, Conv, [80, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Add, []]
  - [-1, 2, RepConv, [80]]  # 16: stride 8
  - [16, 1, Conv, [128, 1]]
  - [12, 1, Conv, [192, 1]]
  - [8, 1, Conv, [192, 1]]
  - [[17, 18, 19], 1, FaceHead, [2]]

assigner: nearest
normalise: matches
loss:
  box: {type: iou, kind: diou, gain: 1.5}
  cls: {type: quality_focal, gain: 7.0}
  landmark: {type: landmark_l1, gain: 3.0}
