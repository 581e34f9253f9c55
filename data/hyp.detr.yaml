# The recipe of detr.yaml. docs/lineage.md says how it differs from the paper's.
epochs: 300
batch_size: 16
img_size: 800

optimizer: adamw
lr0: 0.0001
lrf: 0.1
flat_share: 0.67
momentum: 0.9
weight_decay: 0.0001
nominal_batch: 0
clip_norm: 0.1
warmup_epochs: 0
warmup_steps: 200
warmup_bias_lr: 0

# Boxes are shares of the input, so it must train on the shapes and sizes that it will be tested on.
rect: true
multi_scale: [0.6, 1.33]
mosaic: 0
shear: 0
scale: 0.3
