# ShuffleNetV2, a PANet neck and four levels of anchors. Keys and modules: docs/models.md
nc: 1
landmarks: 5
depth_multiple: 1.0
width_multiple: 1.0

anchors:
  - [6, 7, 9, 11, 13, 16]  # stride 8
  - [18, 23, 26, 33, 37, 47]  # stride 16
  - [54, 67, 77, 104, 112, 154]  # stride 32
  - [174, 238, 258, 355, 445, 568]  # stride 64

backbone:
  - [-1, 1, StemBlock, [32, 3, 2]]                  # 0: stride 4
  - [-1, 1, ShuffleV2Block, [128, 2]]               # 1: stride 8
  - [-1, 3, ShuffleV2Block, [128, 1]]               # 2
  - [-1, 1, ShuffleV2Block, [256, 2]]               # 3: stride 16
  - [-1, 7, ShuffleV2Block, [256, 1]]               # 4
  - [-1, 1, ShuffleV2Block, [384, 2]]               # 5: stride 32
  - [-1, 3, ShuffleV2Block, [384, 1]]               # 6
  - [-1, 1, ShuffleV2Block, [512, 2]]               # 7: stride 64
  - [-1, 3, ShuffleV2Block, [512, 1]]               # 8

head:
  - [-1, 1, Conv, [128, 1, 1]]                      # 9
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 10
  - [[-1, 6], 1, Concat, [1]]                       # 11
  - [-1, 1, C3, [128, false]]                       # 12: top-down, stride 32
  - [-1, 1, Conv, [128, 1, 1]]                      # 13
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 14
  - [[-1, 4], 1, Concat, [1]]                       # 15
  - [-1, 1, C3, [128, false]]                       # 16: top-down, stride 16
  - [-1, 1, Conv, [128, 1, 1]]                      # 17
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 18
  - [[-1, 2], 1, Concat, [1]]                       # 19
  - [-1, 1, C3, [128, false]]                       # 20: top-down, stride 8
  - [-1, 1, Conv, [128, 3, 2]]                      # 21
  - [[-1, 17], 1, Concat, [1]]                      # 22
  - [-1, 1, C3, [128, false]]                       # 23: bottom-up, stride 16
  - [-1, 1, Conv, [128, 3, 2]]                      # 24
  - [[-1, 13], 1, Concat, [1]]                      # 25
  - [-1, 1, C3, [128, false]]                       # 26: bottom-up, stride 32
  - [-1, 1, Conv, [128, 3, 2]]                      # 27
  - [[-1, 9], 1, Concat, [1]]                       # 28
  - [-1, 1, C3, [128, false]]                       # 29: bottom-up, stride 64
  - [[20, 23, 26, 29], 1, Detect, [nc, anchors]]    # 30
