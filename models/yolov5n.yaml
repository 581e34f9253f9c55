# ShuffleNetV2, a PANet neck and three levels of anchors. Keys and modules: docs/models.md
nc: 1
landmarks: 5
depth_multiple: 1.0
width_multiple: 1.0

anchors:
  - [4, 5, 8, 10, 13, 16]  # stride 8
  - [23, 29, 43, 55, 73, 105]  # stride 16
  - [146, 217, 231, 300, 335, 433]  # stride 32

backbone:
  - [-1, 1, StemBlock, [32, 3, 2]]                  # 0: stride 4
  - [-1, 1, ShuffleV2Block, [128, 2]]               # 1: stride 8
  - [-1, 3, ShuffleV2Block, [128, 1]]               # 2
  - [-1, 1, ShuffleV2Block, [256, 2]]               # 3: stride 16
  - [-1, 7, ShuffleV2Block, [256, 1]]               # 4
  - [-1, 1, ShuffleV2Block, [512, 2]]               # 5: stride 32
  - [-1, 3, ShuffleV2Block, [512, 1]]               # 6

head:
  - [-1, 1, Conv, [128, 1, 1]]                      # 7
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 8
  - [[-1, 4], 1, Concat, [1]]                       # 9
  - [-1, 1, C3, [128, false]]                       # 10: top-down, stride 16
  - [-1, 1, Conv, [128, 1, 1]]                      # 11
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 12
  - [[-1, 2], 1, Concat, [1]]                       # 13
  - [-1, 1, C3, [128, false]]                       # 14: top-down, stride 8
  - [-1, 1, Conv, [128, 3, 2]]                      # 15
  - [[-1, 11], 1, Concat, [1]]                      # 16
  - [-1, 1, C3, [128, false]]                       # 17: bottom-up, stride 16
  - [-1, 1, Conv, [128, 3, 2]]                      # 18
  - [[-1, 7], 1, Concat, [1]]                       # 19
  - [-1, 1, C3, [128, false]]                       # 20: bottom-up, stride 32
  - [[14, 17, 20], 1, Detect, [nc, anchors]]        # 21
