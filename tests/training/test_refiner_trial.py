from dataclasses import replace

import numpy as np
import pytest

from faceyolo import FaceDetector
from faceyolo.faces import Faces
from faceyolo.inference.conversion import convert
from faceyolo.inference.onnx_backend import REFINER_KEY
from faceyolo.inference.torch_backend import TorchBackend
from faceyolo.models.checkpoint import load_checkpoint, save_checkpoint
from faceyolo.models.network import create_model
from faceyolo.training import trainer
from faceyolo.training.preparation import prepare
from faceyolo.training.refiner_trial import refiner_wins
from faceyolo.training.settings import Settings

BOX = np.float32([[10, 10, 50, 50]])


@pytest.mark.parametrize("used", [True, False])
@pytest.mark.parametrize(("head_point", "score", "wanted"), [(31, 0.9, False), (36, 0.9, True), (36, 0.01, None)])
def test_the_nearer_points_win_and_a_tie_changes_nothing(tiny, dataset, monkeypatch, used, head_point, score, wanted):
    """The labels' points are at 30, and the refiner's at 33."""
    image = dataset.train[0]
    one = replace(image.faces[:1], boxes=BOX, landmarks=np.full((1, 5, 2), 30.0), visible=np.ones((1, 5), bool))
    found = Faces(BOX, np.float32([score]), np.full((1, 5, 2), head_point, np.float32), np.zeros(1, int))
    monkeypatch.setattr(FaceDetector, "_search", lambda *_: [found])
    monkeypatch.setattr(TorchBackend, "refine", lambda *_: np.full((1, 5, 2), 0.1))
    network = create_model(tiny["fast"], refiner=[8], use_refiner=used)
    assert refiner_wins(network, [replace(image, faces=one)], 64) is (used if wanted is None else wanted)
    assert network.config.use_refiner is used


@pytest.mark.parametrize(
    ("before", "wanted"),
    [({}, False), ({"refiner": [4]}, False), ({"refiner": [8]}, True), ({"refiner": [8], "use_refiner": False}, False)],
)
def test_only_a_refiner_that_was_in_use_starts_in_use(tiny, dataset, tmp_path, before, wanted):
    save_checkpoint(tmp_path / "start.pt", create_model(tiny["fast"], **before))
    flags = {"data": "unused", "weights": tmp_path / "start.pt", "cfg": tiny["fast"], "set": ["refiner=[8]"]}
    assert prepare(Settings.from_flags(flags), dataset)[0].config.use_refiner is wanted


def test_a_refiner_that_lost_is_saved_but_not_run(run, monkeypatch):
    monkeypatch.setattr(trainer, "refiner_wins", lambda *_: False)
    folder = run(steps=2, set=["refiner=[8]"]).folder
    for name in ("best.pt", "last.pt"):
        network = load_checkpoint(folder / "weights" / name).network
        assert network.refiner and TorchBackend(network).info.patch_side is None
    assert REFINER_KEY not in {entry.key for entry in convert(network).metadata_props}
