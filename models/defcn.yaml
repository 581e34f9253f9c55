# DeFCN on the network of fcos.yaml. It detects without NMS. Each of its three parts can be switched off:
#   POTO                --set assigner=center
#   3D max filtering    --set loss.cls.type=focal
#   the auxiliary loss  --set auxiliary=null
nc: 1
landmarks: 5
recipe: hyp.fast
conf: 0.3
iou: 0.4
nms: false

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
  - [[15, 16, 17, 18, 19], 1, DefcnHead, [4]]

assigner: poto
normalise: matches
loss:
  box: {type: iou, kind: giou, gain: 2.0}
  cls: {type: filtered_focal, gain: 1.0}
  landmark: {type: landmark_l1, gain: 4.0}
auxiliary:
  assigner: quality_atss
  normalise: matches
  loss:
    auxiliary: {type: focal, gain: 1.0}
