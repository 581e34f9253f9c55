# The recipe of yolov3.yaml. docs/lineage.md says how it differs from the paper's.
epochs: 160
batch_size: 16
img_size: 416

optimizer: sgd
lr0: 0.005
lrf: 0.01
flat_share: 0.5
momentum: 0.9
weight_decay: 0.0005
nominal_batch: 0
clip_norm: 40
warmup_epochs: 0
warmup_steps: 1000
warmup_bias_lr: 0

mosaic: 0
shear: 0
translate: 0.2
scale: 0.3
hsv_h: 0.1
hsv_s: 0.5
hsv_v: 0.5
multi_scale: [0.77, 1.46]  # 320 to 608 at 416
multi_scale_every: 10
