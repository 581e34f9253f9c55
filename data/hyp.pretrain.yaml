# The recipe of `faceyolo pretrain`, after Darknet-19's. The last 10 of its 170 epochs are at twice the size.
epochs: 170
batch_size: 128
img_size: 224

optimizer: sgd
lr0: 0.1
lrf: 0.001
momentum: 0.9
weight_decay: 0.0005
nominal_batch: 0
warmup_epochs: 0
warmup_steps: 1000
warmup_bias_lr: 0

hsv_h: 0.1
hsv_s: 0.5
hsv_v: 0.5
