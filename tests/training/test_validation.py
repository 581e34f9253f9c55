import numpy as np
import pytest
import torch

from faceyolo import Faces
from faceyolo.data.dataset import load_dataset
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.training import searching, validation
from faceyolo.training.ranks import Ranks


def test_the_cut_for_map_keeps_the_best_of_the_whole_set():
    def faces(*scores):
        count = len(scores)
        return Faces(np.zeros((count, 4)), np.array(scores), np.zeros((count, 0, 2)), np.zeros(count, int))

    found = [faces(0.9, 0.8, 0.7, 0.1), faces(0.2), faces()]
    assert [len(kept) for kept in validation._best_overall(found, 3)] == [3, 0, 0]
    assert [len(kept) for kept in validation._best_overall(found, 50)] == [4, 1, 0]


def test_both_runtimes_validate_alike(shared, wider_sample, monkeypatch):
    network = load_checkpoint(shared / "data/weights/yolov5n-0.5.pt").network
    validator = validation.Validator(load_dataset(wider_sample), 192, Ranks(torch.device("cpu")))
    on_torch = validator(network).figures
    monkeypatch.setattr(searching, "WORTH_CONVERTING", 1)
    assert searching._detector(network, 192, 0.5, converts=True).backend.name == "onnx"
    assert on_torch["easy"] > 0.5
    assert validator(network).figures == pytest.approx(on_torch, abs=2e-3)
