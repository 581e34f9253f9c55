from pathlib import Path

import pytest
import torch

from faceyolo.config.recipe import load_recipe
from faceyolo.losses.criterion import Criterion
from faceyolo.models.checkpoint import load_checkpoint, save_checkpoint

MODELS = sorted((Path(__file__).parents[2] / "models").glob("*.yaml"))
AWKWARD_BATCHES = {
    "no faces": ([], []),
    "a tiny face": ([], [(60.2, 60.4, 61.2, 61.4)]),
    "identical faces": ([(30, 30, 70, 80)] * 3, []),
    "faces on the border": ([(0, 0, 9, 12), (120, 118, 128, 128)], [(0, 0, 128, 128)]),
}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_awkward_faces_then_save_and_load(path, narrow, targets_of, tmp_path):
    network = narrow(path, width=1 / 8)
    criterion = Criterion(network.config, load_recipe(network.config.recipe), network.head.traits)
    images = torch.rand(2, 3, 128, 128)
    for case, faces in AWKWARD_BATCHES.items():
        network.zero_grad()
        targets = targets_of(*faces, landmarks=network.config.landmarks)
        losses = criterion(network(images), targets)
        losses.total.backward()
        assert losses.total.isfinite() and losses.total > 0, case
        # A parameter without a gradient would stop a run on several GPUs.
        gradients = [weight.grad for weight in network.model.parameters()]
        assert all(gradient is not None and gradient.isfinite().all() for gradient in gradients), case
        if case != "a tiny face":  # which YOLOv5's ratio test gives no anchor
            assert bool(len(losses.matches)) == bool(len(targets)), case

    save_checkpoint(tmp_path / "model.pt", network)
    loaded = load_checkpoint(tmp_path / "model.pt").network
    assert loaded.config == network.config
    with torch.no_grad():
        before, after = network.eval()(images), loaded(images)
    for output in ("boxes", "scores", "landmarks"):
        assert torch.equal(getattr(before, output), getattr(after, output))
