"""Scoring detections. Nothing here imports torch."""

SCORING_CONF = 0.02  # the lowest score kept when measuring AP, as in yolov5-face's WIDER FACE test
