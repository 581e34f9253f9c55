import numpy as np
import pytest

from faceyolo.config.model import load_model_config
from faceyolo.geometry import Letterbox
from faceyolo.inference.conversion import convert
from faceyolo.inference.onnx_backend import OnnxBackend
from faceyolo.inference.torch_backend import TorchBackend
from faceyolo.inference.tuning import tune


@pytest.mark.parametrize(("subdivide", "classes", "landmarks"), [(1, 1, 5), (2, 3, 5), (4, 1, 0)])
def test_it_finds_what_the_dense_head_does(untrained, photo, assert_same, subdivide, classes, landmarks):
    values = load_model_config("faceyolo-n").model_dump(mode="json")
    *neck, (sources, repeats, name, _) = values["head"]
    loss = {key: term for key, term in values["loss"].items() if landmarks or key != "landmark"}
    network = untrained(head=[*neck, [sources, repeats, name, [subdivide]]], nc=classes, landmarks=landmarks, loss=loss)
    model = tune(convert(network, fast=True))
    assert "Expand" not in {node.op_type for node in model.graph.node}, "no table of priors should be built"

    sparse, dense = OnnxBackend(model.SerializeToString(), ""), TorchBackend(network)
    canvas = photo[:128, :192].copy()
    scores = np.sort(dense.candidates(canvas, 0, True).scores)[-60:-10]
    gap = np.diff(scores).argmax()
    for conf in (0, scores[gap : gap + 2].mean(), 1):
        assert_same(sparse.candidates(canvas, conf, True), dense.candidates(canvas, conf, True))


def test_a_window_covers_the_picture_and_stays_on_the_canvas():
    assert Letterbox.fit((1024, 683), 640, 64).window(4) == (0, 8, 640, 440)
    assert Letterbox.into((100, 50), (101, 101)).window(4) == (0, 24, 101, 76)
