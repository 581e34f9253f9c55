# The most accuracy for the time: small crops around faces, and Muon. docs/training.md explains each key.
epochs: 100
batch_size: 4
gpu_batch_size: 32
img_size: 640
val_every: 25
cache_images: true

optimizer: muon
lr0: 0.01
lrf: 0.0
schedule: linear
flat_share: 0.2
momentum: 0.9
weight_decay: 0.02
nominal_batch: 0
warmup_epochs: 0
warmup_steps: 60
warmup_bias_lr: 0
ema_decay: 0.99

sampler: crops
degrees: 5
hsv_h: 0.02
hsv_s: 0.3
hsv_v: 0.3
grey_share: 0.05
crop_face_range: [0.06, 0.65]
crop_zoom: [0.5, 2.2]
crowd_power: 0.55
tilt_share: 0.25
tilt_from: 32
smallest_face: 6
