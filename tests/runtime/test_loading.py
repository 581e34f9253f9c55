import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from faceyolo import FaceDetector, InputError, resources
from faceyolo.cli import run_command
from faceyolo.inference import cache, conversion


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEYOLO_CACHE", str(tmp_path / "cache"))
    (path := tmp_path / "a.pt").write_bytes(b"one")
    return path


def upper(path):
    return path.read_bytes().upper()


def test_the_cache_follows_content_and_code(weights, tmp_path, monkeypatch):
    assert cache.cached(weights, upper) == cache.cached(weights, pytest.fail) == b"ONE"
    weights.write_bytes(b"two")
    assert cache.cached(weights, upper) == b"TWO"
    monkeypatch.setattr(cache, "_SOURCES", cache._SOURCES[1:])
    assert cache.cached(weights, lambda _: b"newer") == b"newer"


def test_a_damaged_entry_is_made_again(weights, tmp_path):
    cache.cached(weights, upper)
    (entry,) = (tmp_path / "cache").iterdir()
    for damage in (entry.read_bytes()[:-1] + b"!", b""):
        entry.write_bytes(damage)
        assert cache.cached(weights, upper) == cache.cached(weights, pytest.fail) == b"ONE"


def test_an_unwritable_cache_and_many_writers(weights, monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(cache.cached, [weights] * 16, [upper] * 16)) == {b"ONE"}
    monkeypatch.setenv("FACEYOLO_CACHE", str(weights / "below a file"))
    assert cache.cached(weights, upper) == b"ONE"


def test_weights_replaced_during_conversion_are_not_cached(weights):
    cache.cached(weights, lambda path: path.write_bytes(b"two") and upper(path))
    weights.write_bytes(b"one")
    assert cache.cached(weights, upper) == b"ONE"


def test_the_cache_prunes_only_its_own_entries(weights, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEYOLO_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "KEPT_MODELS", 2)
    for number in range(5):
        weights.write_text(str(number))
        cache.cached(weights, upper)
    assert len(list(tmp_path.iterdir())) == 3 and weights.exists()


def test_a_cached_model_needs_no_heavy_import_and_sends_no_telemetry(checkpoint, root):
    FaceDetector(checkpoint, device="cpu")
    script = (
        "import os, sys, numpy, faceyolo; faceyolo.FaceDetector(sys.argv[1])(numpy.zeros((9, 9), 'uint8'));"
        "print({'torch', 'pydantic', 'scipy', 'onnx', 'matplotlib'} & set(sys.modules), os.environ[sys.argv[2]])"
    )
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", script, checkpoint, "ORT_DISABLE_TELEMETRY"]
    output = subprocess.check_output(command, cwd=root, env=environment | {"CUDA_VISIBLE_DEVICES": ""}, text=True)
    assert output.split() == ["set()", "1"]


def test_no_weights_means_the_shipped_file_for_the_runtime(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "SHIPPED", tmp_path)
    shipped = tmp_path / "weights"
    run_command("export", ["--weights", str(checkpoint), "--fast", "--output", str(shipped / "faceyolo-n-int8.onnx")])
    assert FaceDetector(device="cpu").backend.name == "onnx"
    checkpoint.rename(shipped / "faceyolo-n.pt")
    assert FaceDetector(device="cpu", backend="torch").backend.name == "torch"


def test_a_network_that_will_not_convert_runs_on_pytorch(checkpoint, weights, monkeypatch):
    monkeypatch.setattr(conversion, "TOLERANCE", -1)
    monkeypatch.setattr(conversion, "_export", conversion._trace)
    with pytest.warns(UserWarning, match="differs from PyTorch"):
        assert FaceDetector(checkpoint, device="cpu").backend.name == "torch"
    with pytest.raises(InputError, match="cannot convert"):
        FaceDetector(checkpoint, backend="onnx")


def test_other_onnx_files_are_named(shared, tmp_path):
    peer = shared / "data" / "peers" / "yunet_n_dynamic.onnx"
    with pytest.raises(InputError, match="not written by faceyolo"):
        FaceDetector(peer)
    path, model = tmp_path / "a.onnx", onnx.load(peer)
    for text, message in [('{"format": 99}', "another version"), ("[", "damaged metadata")]:
        onnx.helper.set_model_props(model, {"faceyolo": text})
        onnx.save(model, path)
        with pytest.raises(InputError, match=message):
            FaceDetector(path)
    for content in (b"", peer.read_bytes()[:999]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged or is not an ONNX model"):
            FaceDetector(path)
