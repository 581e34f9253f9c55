# The recipe of utils/compare_assigners.py. A change here outdates the table in docs/assigners.md.
epochs: 100
batch_size: 2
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
warmup_momentum: 0.8
warmup_bias_lr: 0
ema_decay: 0.99

sampler: crops
degrees: 5
fliplr: 0.5
flipud: 0.0
hsv_h: 0.02
hsv_s: 0.3
hsv_v: 0.25
grey_share: 0.05
crops_per_image: 16
sheet_size: 384
sheet_grids: [1, 4, 2, 3]
crop_face_range: [0.06, 0.85]
crop_zoom: [0.45, 2.0]
crowd_power: 0.4
background_share: 0.15
tilt_share: 0.0
tilt_degrees: 60
tilt_from: 0
smallest_face: 4
closeup_every: 0
