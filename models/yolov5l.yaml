# CSPDarknet, a PANet neck and three levels of anchors. Keys and modules: docs/models.md
nc: 1
landmarks: 5
depth_multiple: 1.0
width_multiple: 1.0

anchors:
  - [4, 5, 8, 10, 13, 16]  # stride 8
  - [23, 29, 43, 55, 73, 105]  # stride 16
  - [146, 217, 231, 300, 335, 433]  # stride 32

backbone:
  - [-1, 1, StemBlock, [64, 3, 2]]                  # 0: stride 4
  - [-1, 3, C3, [128]]                              # 1
  - [-1, 1, Conv, [256, 3, 2]]                      # 2: stride 8
  - [-1, 9, C3, [256]]                              # 3
  - [-1, 1, Conv, [512, 3, 2]]                      # 4: stride 16
  - [-1, 9, C3, [512]]                              # 5
  - [-1, 1, Conv, [1024, 3, 2]]                     # 6: stride 32
  - [-1, 1, SPP, [1024, [3, 5, 7]]]                 # 7
  - [-1, 3, C3, [1024, false]]                      # 8

head:
  - [-1, 1, Conv, [512, 1, 1]]                      # 9
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 10
  - [[-1, 5], 1, Concat, [1]]                       # 11
  - [-1, 3, C3, [512, false]]                       # 12: top-down, stride 16
  - [-1, 1, Conv, [256, 1, 1]]                      # 13
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 14
  - [[-1, 3], 1, Concat, [1]]                       # 15
  - [-1, 3, C3, [256, false]]                       # 16: top-down, stride 8
  - [-1, 1, Conv, [256, 3, 2]]                      # 17
  - [[-1, 13], 1, Concat, [1]]                      # 18
  - [-1, 3, C3, [512, false]]                       # 19: bottom-up, stride 16
  - [-1, 1, Conv, [512, 3, 2]]                      # 20
  - [[-1, 9], 1, Concat, [1]]                       # 21
  - [-1, 3, C3, [1024, false]]                      # 22: bottom-up, stride 32
  - [[16, 19, 22], 1, Detect, [nc, anchors]]        # 23
