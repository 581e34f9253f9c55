# BlazeFace blocks, one top-down step and two levels of anchors. Keys and modules: docs/models.md
nc: 1
landmarks: 5
depth_multiple: 1.0
width_multiple: 1.0

anchors:
  - [5, 6, 10, 13, 21, 26]  # stride 8
  - [55, 72, 225, 304, 438, 553]  # stride 16

backbone:
  - [-1, 1, Conv, [24, 3, 2]]                       # 0: stride 2
  - [-1, 2, BlazeBlock, [24]]                       # 1
  - [-1, 1, BlazeBlock, [48, null, 2]]              # 2: stride 4
  - [-1, 2, BlazeBlock, [48]]                       # 3
  - [-1, 1, DoubleBlazeBlock, [96, 24, 2]]          # 4: stride 8
  - [-1, 2, DoubleBlazeBlock, [96, 24]]             # 5
  - [-1, 1, DoubleBlazeBlock, [96, 24, 2]]          # 6: stride 16
  - [-1, 2, DoubleBlazeBlock, [96, 24]]             # 7

head:
  - [-1, 1, Conv, [64, 1, 1]]                       # 8: stride 16
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 9
  - [[-1, 5], 1, Concat, [1]]                       # 10
  - [-1, 1, Conv, [64, 1, 1]]                       # 11: stride 8
  - [[11, 8], 1, Detect, [nc, anchors]]             # 12
