# CSPDarknet, a PANet neck and four levels of anchors. Keys and modules: docs/models.md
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
  - [-1, 1, StemBlock, [64, 3, 2]]                  # 0: stride 4
  - [-1, 3, C3, [128]]                              # 1
  - [-1, 1, Conv, [256, 3, 2]]                      # 2: stride 8
  - [-1, 9, C3, [256]]                              # 3
  - [-1, 1, Conv, [512, 3, 2]]                      # 4: stride 16
  - [-1, 9, C3, [512]]                              # 5
  - [-1, 1, Conv, [768, 3, 2]]                      # 6: stride 32
  - [-1, 3, C3, [768]]                              # 7
  - [-1, 1, Conv, [1024, 3, 2]]                     # 8: stride 64
  - [-1, 1, SPP, [1024, [3, 5, 7]]]                 # 9
  - [-1, 3, C3, [1024, false]]                      # 10

head:
  - [-1, 1, Conv, [768, 1, 1]]                      # 11
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 12
  - [[-1, 7], 1, Concat, [1]]                       # 13
  - [-1, 3, C3, [768, false]]                       # 14: top-down, stride 32
  - [-1, 1, Conv, [512, 1, 1]]                      # 15
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 16
  - [[-1, 5], 1, Concat, [1]]                       # 17
  - [-1, 3, C3, [512, false]]                       # 18: top-down, stride 16
  - [-1, 1, Conv, [256, 1, 1]]                      # 19
  - [-1, 1, nn.Upsample, [null, 2, nearest]]        # 20
  - [[-1, 3], 1, Concat, [1]]                       # 21
  - [-1, 3, C3, [256, false]]                       # 22: top-down, stride 8
  - [-1, 1, Conv, [256, 3, 2]]                      # 23
  - [[-1, 19], 1, Concat, [1]]                      # 24
  - [-1, 3, C3, [512, false]]                       # 25: bottom-up, stride 16
  - [-1, 1, Conv, [512, 3, 2]]                      # 26
  - [[-1, 15], 1, Concat, [1]]                      # 27
  - [-1, 3, C3, [768, false]]                       # 28: bottom-up, stride 32
  - [-1, 1, Conv, [768, 3, 2]]                      # 29
  - [[-1, 11], 1, Concat, [1]]                      # 30
  - [-1, 3, C3, [1024, false]]                      # 31: bottom-up, stride 64
  - [[22, 25, 28, 31], 1, Detect, [nc, anchors]]    # 32
