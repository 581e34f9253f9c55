import shutil

import cv2
import numpy as np
import onnx
import pytest
import torch

from faceyolo import FaceDetector
from faceyolo.cli import run_command
from faceyolo.config.model import load_model_config
from faceyolo.inference import conversion
from faceyolo.inference.conversion import convert
from faceyolo.inference.onnx_backend import OnnxBackend, open_session, rows_input
from faceyolo.inference.torch_backend import TorchBackend
from faceyolo.inference.tuning import tune
from faceyolo.models.checkpoint import load_checkpoint, save_checkpoint


def export(weights, *flags):
    return run_command("export", ["--weights", str(weights), *map(str, flags)])


def run(path, images):
    return open_session(path.read_bytes(), 1).run(["output"], {"input": images})[0]


def test_a_static_file_has_yolov5_faces_layout_and_opens_in_opencv(released, photo, tmp_path):
    export(shutil.copy(released, tmp_path), "--img_size", 640, 640)
    path, images = tmp_path / "yolov5n-0.5.onnx", rows_input(cv2.resize(photo, (640, 640)), 1)
    onnx.checker.check_model(path)
    rows = run(path, images)
    assert rows.shape == (1, 25_200, 16)
    raw = load_checkpoint(released).network(torch.from_numpy(images))
    assert rows[..., 4] == pytest.approx(raw.quality_logits.sigmoid().detach().numpy(), abs=1e-4)
    assert np.allclose(rows[..., 15:], raw.class_logits.sigmoid().detach(), atol=1e-4)
    best = rows[0, rows[0, :, 4].argmax()]
    assert best[:4] == pytest.approx([331, 240, 238, 239], abs=20)
    assert (np.abs(best[5:15].reshape(5, 2) - best[:2]) < best[2:4] / 2).all()
    opencv = cv2.dnn.readNetFromONNX(str(path))
    opencv.setInput(images)
    assert np.allclose(opencv.forward(), rows, atol=0.02)
    for img_size in (640, 800):
        assert FaceDetector(path, img_size)(photo).boxes[0] == pytest.approx([170, 113, 360, 337], abs=10)


@pytest.mark.parametrize("name", ["faceyolo-n", "yolov5n6"])
def test_a_dynamic_file_equals_pytorch_at_other_sizes_and_batches(untrained, name, photo, tmp_path):
    save_checkpoint(tmp_path / "a.pt", network := untrained(name, largest_face=None))
    export(tmp_path / "a.pt", "--dynamic")
    images = cv2.dnn.blobFromImages([photo, photo[::-1], photo[:300]], 1 / 255, (1280, 64), swapRB=True)
    with torch.no_grad():
        expected = network(torch.from_numpy(images))
        rows = run(tmp_path / "a.onnx", images)
        assert np.allclose(rows[..., :2] - rows[..., 2:4] / 2, expected.boxes[..., :2], atol=0.05, rtol=1e-3)
        assert np.allclose(rows[..., 4:5], expected.scores, atol=1e-4)
        assert np.allclose(rows[..., 5:15], expected.landmarks.flatten(2), atol=0.05, rtol=1e-3)
    assert (rows[..., 15] == 1).all()


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("faceyolo-n", {"nc": 3, "landmarks": 0}),
        ("yolov5s", {"nc": 2, "landmarks": 17, "names": ["人", "b"], "nms": False}),
        ("faceyolo-n", {"input_size": 128}),
        (
            "faceyolo-n",
            {"backbone": [[-1, 1, "Focus", [32, 3]], [-1, 1, "Conv", [32, 3, 2]]], "head": [[[1], 1, "FaceHead", []]]},
        ),
    ],
)
def test_each_layout_gives_pytorchs_candidates(untrained, name, changes, photo, assert_same):
    network, canvas = untrained(name, largest_face=None, **changes), cv2.resize(photo, (128, 128))
    plain = TorchBackend(network)
    for model in (tune(convert(network, fast=True)), convert(network)):
        backend = OnnxBackend(model.SerializeToString(), name)
        assert backend.info == plain.info
        for conf in (0, 1):
            assert_same(backend.candidates(canvas, conf, True), plain.candidates(canvas, conf, True), pixels=0.1)


@pytest.mark.parametrize("flags", [[], ["--dynamic"]])
def test_one_run_of_the_rows_layout_finds_a_close_up(root, photo, tmp_path, flags):
    export(root / "weights" / "faceyolo-n.pt", "--output", path := tmp_path / "a.onnx", *flags)
    close_up = cv2.resize(photo[80:370, 120:410], (640, 640))
    rows = run(path, images := rows_input(close_up, 1))[0]
    best = rows[rows[:, 4].argmax()]
    assert best[4] > 0.6
    assert best[:4] == pytest.approx([320, 320, 420, 490], abs=60)
    assert (np.abs(best[5:15].reshape(5, 2) - best[:2]) < best[2:4] / 2).all()
    assert len(FaceDetector(path)(close_up)) == 1
    if not flags:
        opencv = cv2.dnn.readNetFromONNX(str(path))
        opencv.setInput(images)
        assert opencv.forward()[0, rows[:, 4].argmax()] == pytest.approx(best, abs=0.05)


def test_every_shipped_head_converts(untrained, root):
    by_head = {load_model_config(path).head[-1].module: path for path in sorted(root.glob("models/*.yaml"))[::-1]}
    for path in by_head.values():
        network = untrained(path)
        backend = OnnxBackend(tune(convert(network, fast=True)).SerializeToString(), path)
        side = network.config.input_size or 128
        assert len(backend.candidates(np.zeros((side, side, 3), np.uint8), 1, True)) == 0


def test_a_static_batch_is_rounded_to_the_stride_and_opens(checkpoint, photo, capsys):
    export(checkpoint, "--img-size", 100, 64, "--batch_size", 2)
    assert "Using 128 x 64" in capsys.readouterr().out
    path, images = checkpoint.with_suffix(".onnx"), rows_input(cv2.resize(photo, (64, 128)), 2)
    opencv = cv2.dnn.readNetFromONNX(str(path))
    opencv.setInput(images)
    assert np.allclose(opencv.forward(), run(path, images), atol=0.02)
    assert len(FaceDetector(path, conf=0)(photo)) > 0


def test_torch_export_takes_over_when_tracing_fails(untrained, monkeypatch):
    monkeypatch.setattr(conversion, "_trace", None)
    network = untrained(backbone=[[-1, 1, "Conv", [32, 3, 2]]], head=[[[0], 1, "FaceHead", []]])
    backend = OnnxBackend(tune(convert(network, fast=True)).SerializeToString(), "model")
    assert len(backend.candidates(np.zeros((6, 10, 3), np.uint8), 0, True)) == 15


def test_only_an_earlier_export_is_replaced(checkpoint, capsys):
    target, original = checkpoint.with_suffix(".onnx"), checkpoint.read_bytes()
    assert export(checkpoint, "--img", 64) == export(checkpoint, "--img", 64) == 0
    assert export(checkpoint, "--fast", "--output", target) == 1
    for content in (b"someone's notes", b"", onnx.ModelProto(producer_name="other").SerializeToString()):
        target.write_bytes(content)
        assert export(checkpoint) == 1 and target.read_bytes() == content
    assert "not an earlier export" in capsys.readouterr().err
    for name in ("best.pth", "best", "best.onnx"):
        (weights := checkpoint.with_name(name)).unlink(missing_ok=True)
        weights.write_bytes(original)
        assert export(weights, "--img", 64) == 0 and export(weights, "--output", weights) == 1
        assert weights.read_bytes() == original


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--int8"], "go together"), (["--fast", "--batch", 2], "one picture"), (["--img", 1, 2, 3], "a height and")],
)
def test_flags_that_cannot_work(checkpoint, flags, message, capsys):
    assert export(checkpoint, *flags) == 1
    assert message in capsys.readouterr().err
