import re
import shutil
from base64 import b64decode

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceyolo import FaceDetector
from faceyolo.cli import export, run_command
from faceyolo.data.synthetic import write_synthetic_wider
from faceyolo.inference import exporting, tuning
from faceyolo.inference.conversion import convert
from faceyolo.inference.onnx_backend import REFINER_KEY, OnnxBackend
from faceyolo.inference.quantisation import weight_levels, weight_steps


def worst_pair(levels):
    ordered = np.sort(levels.reshape(len(levels), -1).astype(int), axis=1)
    return max(ordered[:, -2:].sum(axis=1).max(), -ordered[:, :2].sum(axis=1).min())


def test_a_towering_weight_keeps_nearly_eight_bits():
    weights = np.float32([[1.2, 0.06, -0.5, -0.5], [0.1, 0.1, -1.26, -1.26]])
    assert weight_steps(weights) == pytest.approx([0.01, 0.02])


def test_rounding_keeps_a_kernels_sum():
    weights = np.float32([[[[0.4, 0.3], [2.35, -1.05]]]])
    assert weight_levels(weights, np.ones(1)).tolist() == [[[[1, 0], [2, -1]]]]


@given(st.integers(0, 1000), st.integers(1, 30))
def test_no_pair_of_weights_can_saturate(seed, count):
    weights = np.random.default_rng(seed).standard_cauchy((8, count, 3, 3)).astype(np.float32)
    weights[0] = 0
    levels = weight_levels(weights, weight_steps(weights))
    assert 255 * worst_pair(levels) < 2**15 and np.abs(levels).max() <= 127


def test_the_trunk_is_int8_and_the_output_layers_are_not(untrained, photo, monkeypatch):
    network, canvas = untrained(), photo[:256, 128:384].copy()
    tuned = tuning.tune(convert(network, fast=True), [canvas])
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tuned.graph.initializer}
    kernels = [values for values in constants.values() if values.ndim == 4]
    assert all(kernel.dtype == np.int8 for kernel in kernels)
    matrices = [values for values in constants.values() if values.ndim == 2]
    for layer in network.head.m:
        assert any(np.array_equal(matrix, layer.weight.detach().flatten(1).T) for matrix in matrices)
    assert max(worst_pair(kernel) for kernel in kernels) <= 128
    assert "Resize" not in {node.op_type for node in tuned.graph.node}
    assert not any(kernel.shape[1] == 3 for kernel in kernels), "the stem should read pixels in fours"

    monkeypatch.setattr(tuning, "_upsample_by_copying", lambda graph: None)
    monkeypatch.setattr(tuning, "_read_pixels_in_fours", lambda graph: None)
    models = tuned, tuning.tune(convert(network, fast=True), [canvas]), tuning.tune(convert(network, fast=True))
    found, resized, exact = (OnnxBackend(m.SerializeToString(), "").candidates(canvas[:128], 0, True) for m in models)
    assert np.array_equal(found.boxes, resized.boxes)
    assert np.abs(found.landmarks - exact.landmarks).mean() < 0.05
    assert np.corrcoef(found.scores, exact.scores)[0, 1] > 0.95


def test_quantising_released_weights_reports_wider_ap(released, wider_sample, photo, tmp_path, monkeypatch, capsys):
    calibrated, to_int8 = [], exporting.to_int8
    monkeypatch.setattr(exporting, "CALIBRATION_IMAGES", 16)
    monkeypatch.setattr(exporting, "to_int8", lambda *args: calibrated.extend(args[2]) or to_int8(*args))
    flags = ["--weights", shutil.copy(released, tmp_path), "--int8", "--data", wider_sample, "--img", 192, 256]
    assert run_command("export", list(map(str, flags))) == 0
    assert len(paths := {image.path for image in calibrated}) == 16 and all("train" in path.parts[-4] for path in paths)
    before, after, change = map(float, re.search(r"easy AP(.*)", capsys.readouterr().out)[1].split())
    assert before > 50 and abs(change) < 5 and after - before == pytest.approx(change, abs=0.02)
    faces = FaceDetector(tmp_path / "yolov5n-0.5-int8.onnx")(photo)
    assert faces.boxes == pytest.approx(np.array([[170, 113, 360, 337]]), abs=20)


@pytest.mark.parametrize("layout", [[], ["--dynamic"], ["--fast"]])
def test_few_calibration_pictures_keep_close_ups_and_landmarks(
    root, wider_sample, photo, tmp_path, monkeypatch, layout
):
    monkeypatch.setattr(exporting, "CALIBRATION_IMAGES", 8)
    monkeypatch.setattr(export, "_report_cost", lambda exact, *_: exporting.save(exact, tmp_path / "float.onnx"))
    weights, target = root / "weights" / "faceyolo-n.pt", tmp_path / "int8.onnx"
    flags = ["--weights", weights, "--int8", "--data", wider_sample, "--output", target, *layout]
    assert run_command("export", list(map(str, flags))) == 0
    close_up, detector = photo[90:360, 130:400], FaceDetector(target)
    found, exact = detector(close_up), FaceDetector(tmp_path / "float.onnx")(close_up)
    assert found.scores == pytest.approx(exact.scores, abs=0.04)
    assert found.landmarks == pytest.approx(exact.landmarks, abs=6)
    refiner = onnx.load_from_string(
        b64decode(detector.backend.session.get_modelmeta().custom_metadata_map[REFINER_KEY])
    )
    kernels = [tensor.data_type for tensor in refiner.graph.initializer if len(tensor.dims) == 4]
    assert sorted(kernels) == [onnx.TensorProto.FLOAT] + [onnx.TensorProto.INT8] * 7


def test_other_data_reports_map_and_never_calibrates_on_validation_images(checkpoint, tmp_path, capsys):
    write_synthetic_wider(tmp_path / "set", train=3, val=2)
    shutil.rmtree(tmp_path / "set/ground_truth")
    flags = ["--weights", str(checkpoint), "--int8", "--fast", "--img", "64", "--data"]
    assert run_command("export", [*flags, str(tmp_path / "set")]) == 0
    assert "mAP@.5" in capsys.readouterr().out and (tmp_path / "small-fast-int8.onnx").exists()
    (tmp_path / "same.yaml").write_text("train: set/WIDER_val\nval: set/WIDER_val\n")
    assert run_command("export", [*flags, str(tmp_path / "same.yaml")]) == 1
    assert "calibrates on training images" in capsys.readouterr().err


def test_an_unreadable_picture_does_not_stop_calibration(checkpoint, tmp_path, capsys):
    write_synthetic_wider(tmp_path / "set", train=2, val=0)
    first, second = sorted((tmp_path / "set").rglob("*.jpg"))
    flags = ["--weights", str(checkpoint), "--int8", "--fast", "--img", "64", "--data", str(tmp_path / "set")]
    first.write_bytes(first.read_bytes()[:1000])
    assert run_command("export", flags) == 0
    assert first.name in capsys.readouterr().err
    second.write_bytes(second.read_bytes()[:1000])
    assert run_command("export", flags) == 1
    assert "none of the training images" in capsys.readouterr().err


def test_a_name_that_starts_with_a_tilde_is_just_a_name(capsys):
    assert run_command("export", ["--weights", "~best.pt"]) == 1
    assert "~best.pt does not exist" in capsys.readouterr().err
