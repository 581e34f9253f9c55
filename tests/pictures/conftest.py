import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from faceyolo.alignment import ARCFACE_TEMPLATE
from faceyolo.cli import run_command
from faceyolo.faces import Faces
from faceyolo.inference.backend import ModelInfo


class PatchFinder:
    """A backend for which each red patch is a face that scores 0.9, and each green one a face that scores 0.2."""

    name = "patches"

    def __init__(self, landmarks=5):
        self.info = ModelInfo(["face"], landmarks, None, conf=0.5, iou=0.5, nms=True, stride=32, input_size=None)

    def candidates(self, canvas, conf, one_core):
        rows = []
        for low, high, score in (((0, 0, 130), (90, 90, 255), 0.9), ((0, 130, 0), (90, 255, 90), 0.2)):
            stats = cv2.connectedComponentsWithStats(cv2.inRange(canvas, low, high))[2][1:]
            rows += [(x, y, x + w, y + h, score) for x, y, w, h, area in stats if score > conf and area > 20]
        table = np.array(rows, np.float32).reshape(-1, 5)
        corners, sides = table[:, None, :2], table[:, None, 2:4] - table[:, None, :2]
        landmarks = (corners + sides * ARCFACE_TEMPLATE[: self.info.landmarks] / 112).astype(np.float32)
        return Faces(table[:, :4], table[:, 4], landmarks, np.zeros(len(table), np.int64))


@pytest.fixture
def backend(monkeypatch):
    finder = PatchFinder()
    monkeypatch.setattr("faceyolo.inference.detector.open_backend", lambda *_, **__: finder)
    return finder


@pytest.fixture
def detect(backend, tmp_path, monkeypatch):
    """Runs the command in an empty folder; gives its status and the records in `run`."""
    monkeypatch.chdir(tmp_path)

    def run(*words, run="runs/detect/exp"):
        status = run_command("detect", ["--img-size", "0", *map(str, words)])
        records = Path(run, "faces.json")
        return status, json.loads(records.read_text()) if records.exists() else None

    return run


@pytest.fixture
def scene():
    def paint(left=20, size=(128, 96), channel=2):
        """Grey, with a finely striped 32 x 40 patch at (left, 24)."""
        image = np.full((size[1], size[0], 3), 114, np.uint8)
        image[24:64, left : left + 32] = 0
        image[24:64, left : left + 32, channel] = np.resize([250, 250, 170, 170], 32)
        return image

    return paint


@pytest.fixture
def clip(scene):
    def write(path, fps=12.5, frames=None, codec="mp4v"):
        frames = frames or [scene(left=4 * number + 8) for number in range(10)]
        size = frames[0].shape[1::-1]
        api = cv2.CAP_OPENCV_MJPEG if size[0] % 2 else cv2.CAP_FFMPEG
        writer = cv2.VideoWriter(str(Path(path).absolute()), api, cv2.VideoWriter.fourcc(*codec), fps, size)
        for frame in frames:
            writer.write(frame)
        writer.release()
        return Path(path)

    return write
