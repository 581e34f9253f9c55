"""utils/peers.py, utils/benchmark.py and utils/robustness.py."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from faceyolo.errors import InputError
from faceyolo.evaluation.landmarks import read_crops
from faceyolo.images import write_image
from faceyolo.plotting import is_our_chart

pytestmark = pytest.mark.usefixtures("utils_on_path")


def test_yunet_decode():
    scores, boxes, points = np.zeros((6, 1)), np.zeros((6, 4)), np.ones((6, 10))
    scores[5], boxes[5] = 0.8, [0.5, 0.25, np.log(2), np.log(4)]
    found = import_module("peers").decode_yunet([scores, scores * 0 + 0.45, boxes, points], columns=3, conf=0.5)
    for values, expected in zip(found, [[0.6], [[1.5, -0.75, 3.5, 3.25]], [[[3, 2]] * 5]], strict=True):
        np.testing.assert_allclose(values, expected)


def test_scrfd_decode():
    scores, sides, points = np.zeros((12, 1)), np.tile([1.0, 2, 3, 4], (12, 1)), np.ones((12, 10))
    scores[9] = 0.8
    found = import_module("peers").decode_scrfd([scores, sides, points], columns=3, conf=0.5)
    assert [values.tolist() for values in found] == [[0.8], [[0, -1, 4, 5]], [[[2, 2]] * 5]]


@pytest.mark.parametrize("name", ["yunet_n_dynamic", "scrfd_500m_bnkps", "scrfd_2.5g_bnkps"])
def test_peers_find_a_real_face_in_the_photos_own_pixels(shared, name):
    crop = read_crops(shared / "data/aflw/landmarks.txt")[1]
    faces = import_module("peers").Peer(shared / f"data/peers/{name}.onnx")(crop.on_canvas()[:420, :480])
    assert len(faces) == 1 and crop.errors(faces).mean() < 5


def test_peers_load_onnx_runtime_only_once_its_telemetry_is_off(root, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = "import os, sys; from utils import peers; print('onnxruntime' in sys.modules, os.environ[sys.argv[1]])"
    output = subprocess.check_output([sys.executable, "-c", script, "ORT_DISABLE_TELEMETRY"], cwd=root, text=True)
    assert output.split() == ["False", "1"]


def test_another_file_is_no_peer(tmp_path):
    (tmp_path / "a.onnx").write_text("text")
    with pytest.raises(InputError, match=r"a\.onnx"):
        import_module("peers").Peer(tmp_path / "a.onnx")


def test_timing_interleaves_and_leaves_out_warm_up_and_outliers():
    calls = []
    costs = iter([9, 9, 0.001, 0.004, 0.5, 0.004, 0.001, 0.004])
    detectors = [lambda _, name=name: calls.append((name, next(costs))) for name in "ab"]
    times = import_module("benchmark").time_detectors(detectors, [None], 3, lambda: sum(cost for _, cost in calls))
    assert times == pytest.approx([1, 4])
    assert "".join(name for name, _ in calls) == "abababab"


def test_benchmark_writes_a_table_and_a_plot(shared, cartoon_wider, tmp_path):
    models = ["--weights", shared / "data/weights/yolov5n-0.5.pt", "--img-size", 64, 128, "--backend", "torch"]
    flags = ["--data", cartoon_wider, "--peers", shared / "data/peers/yunet_n_dynamic.onnx", "--project", tmp_path]
    import_module("benchmark").main(list(map(str, [*models, *flags, "--photos", 2, "--rounds", 1])))
    header, _, *rows = (tmp_path / "exp/benchmark.md").read_text(encoding="utf-8").splitlines()[:5]
    assert header == "| Detector | Easy | Medium | Hard | ms | × yunet_n_dynamic |"
    assert rows[0].endswith("| 1.00 |") and rows[2].startswith("| yolov5n-0.5, 128 px, torch |")
    assert is_our_chart(tmp_path / "exp/benchmark.png")


def test_only_landmarks_that_turn_with_the_head_pass(make_faces):
    robustness = import_module("robustness")
    head = robustness.Head(Path(), np.array([300.0, 200.0]), np.array([100.0, 100.0]))
    photo = np.zeros((400, 600, 3), np.uint8)
    photo[178:182, 278:282, 0] = photo[178:182, 318:322, 1] = 255

    def judged(eyes):
        def detect(image):
            return make_faces([[75, 75, 175, 175]], [0.8], landmarks=[eyes(image)])

        upright, tilted = (robustness.sight(detect, head, photo, degrees) for degrees in (0, 45))
        assert robustness.judge_tilt(upright, tilted, conf=0.9) == (False, False, False)
        return robustness.judge_tilt(upright, tilted, conf=0.5)

    def true_eyes(image):
        return [np.argwhere(image[..., channel] > 200).mean(axis=0)[::-1] + 0.5 for channel in (0, 1)]

    assert judged(true_eyes) == (True, True, True)
    assert judged(lambda image: np.add(true_eyes(image), (0, 20))) == (True, True, False)
    assert judged(lambda image: [[105, 105], [145, 105]]) == (True, False, False)


def test_a_close_up_needs_exactly_one_large_face(make_faces):
    faces = make_faces([[10, 0, 90, 100], [0, 0, 50, 50]], [0.9, 0.8])
    passes = [import_module("robustness").is_one_close_up(some, 100) for some in (faces[0], faces[1], faces, faces[:0])]
    assert passes == [True, False, False, False]


def test_robustness_reports_each_check(shared, wider_sample, tmp_path, capsys):
    write_image(tmp_path / "wall.png", np.full((64, 64, 3), 200, np.uint8))
    flags = ["--data", wider_sample, "--peer", shared / "data/peers/yunet_n_dynamic.onnx", "--no-people", tmp_path]
    import_module("robustness").main(list(map(str, [*flags, "--faces", 3, "--photos", 4, "--conf", 0.6, 1])))
    output = capsys.readouterr().out
    assert "| Close-ups with exactly one face, of 3 | 100.0% | 0.0% |" in output
    assert "pictures without people |" in output and "Best F1 (partial, 4 of 3,226 images)" in output
