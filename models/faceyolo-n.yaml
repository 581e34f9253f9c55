# The default model: plain 3 x 3 convolutions and ReLU, which CPUs run near their peak rate in int8.
nc: 1
landmarks: 5
activation: relu
recipe: hyp.fast
conf: 0.58
iou: 0.4
vote: true
largest_face: 112
refiner: [16, 32, 64, 96]

backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [48, 3, 2]]
  - [-1, 1, RepConv, [48]]  # 3: stride 8
  - [-1, 1, Conv, [80, 3, 2]]
  - [-1, 2, RepConv, [80]]  # 5: stride 16
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 2, RepConv, [128]]  # 7: stride 32

head:
  - [-1, 1, Conv, [80, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 5], 1, Add, []]
  - [-1, 1, RepConv, [80, 1]]  # 11: stride 16
  - [-1, 1, Conv, [48, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 3], 1, Add, []]
  - [-1, 1, RepConv, [48]]  # 15: stride 8
  - [15, 1, Conv, [64, 1]]
  - [11, 1, Conv, [128, 1]]
  - [7, 1, Conv, [128, 1]]
  - [[16, 17, 18], 1, FaceHead, [2]]

assigner: nearest
normalise: matches
loss:
  box: {type: iou, kind: diou, gain: 1.5}
  cls: {type: quality_focal, gain: 7.0}
  landmark: {type: landmark_l1, gain: 3.0}
