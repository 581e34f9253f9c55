# The recipe of the YOLO5Face paper, and the default of the yolov5 models. docs/training.md explains each key.
epochs: 250
batch_size: 16
img_size: 800

optimizer: sgd
lr0: 0.01
lrf: 0.2
momentum: 0.937
weight_decay: 0.0005
warmup_epochs: 3
warmup_momentum: 0.8
warmup_bias_lr: 0.1

box: 0.05
obj: 1.0
cls: 0.5
landmark: 0.005
anchor_t: 4

sampler: mosaic
mosaic: 0.5
mixup: 0
degrees: 0
translate: 0.1
scale: 0.5
shear: 0.5
fliplr: 0.5
hsv_h: 0.015
hsv_s: 0.7
hsv_v: 0.4
