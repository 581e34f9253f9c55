import os
import signal

import pytest
import torch
import yaml

from faceyolo.config.recipe import load_recipe
from faceyolo.data.dataset import load_dataset
from faceyolo.data.synthetic import write_synthetic_wider
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.structures import Targets
from faceyolo.training import logbook
from faceyolo.training.learner import Learner
from faceyolo.training.run import train

BACKBONE = [[-1, 1, "Conv", [8, 3, 2]], [-1, 1, "Conv", [16, 3, 2]], *[[-1, 1, "Conv", [24, 3, 2]]] * 2]
MODELS = {
    "scratch": {"anchors": [[8, 10, 16, 20], [32, 40, 64, 80]], "head": [[[2, 3], 1, "Detect", ["nc", "anchors"]]]},
    "fast": {
        "head": [[[2, 3], 1, "FaceHead", [2]]],
        "assigner": "nearest",
        "normalise": "matches",
        "loss": {
            "box": {"type": "iou", "kind": "diou", "gain": 1.5},
            "cls": {"type": "quality_focal", "gain": 2.0},
            "landmark": {"type": "landmark_l1", "gain": 8.0},
        },
    },
}
# Both give three steps an epoch on the twelve training pictures.
RECIPES = {
    "scratch": {"nominal_batch": 8, "warmup_steps": 2, "warmup_epochs": 0},
    "fast": {"sheet_size": 64, "sheet_grids": [1, 2], "crops_per_image": 2.5, "closeup_every": 4, "warmup_steps": 2},
}


@pytest.fixture(scope="session")
def cartoons(tmp_path_factory):
    return write_synthetic_wider(tmp_path_factory.mktemp("cartoons"), train=12, val=4)


@pytest.fixture(scope="session")
def dataset(cartoons):
    return load_dataset(cartoons)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """For each shipped recipe, the model YAML of a tiny network that names a small copy of that recipe."""
    folder, paths = tmp_path_factory.mktemp("tiny"), {}
    for kind, model in MODELS.items():
        recipe = load_recipe(f"hyp.{kind}").model_dump(mode="json") | {"img_size": 64, "batch_size": 4} | RECIPES[kind]
        (folder / f"hyp.{kind}.yaml").write_text(yaml.safe_dump(recipe))
        paths[kind] = folder / f"{kind}.yaml"
        model = model | {"backbone": BACKBONE, "recipe": str(folder / f"hyp.{kind}.yaml")}
        paths[kind].write_text(yaml.safe_dump(model))
    return paths


@pytest.fixture(params=MODELS)
def kind(request):
    return request.param


@pytest.fixture
def run(tiny, cartoons, tmp_path, monkeypatch):
    """Train a tiny network into tmp_path/runs, without the curves, which take longer than such a run."""
    monkeypatch.setattr(logbook, "draw_curves", lambda *_: None)

    def run(kind="fast", **flags):
        return train(**{"data": cartoons, "cfg": tiny[kind], "project": tmp_path / "runs", "device": "cpu"} | flags)

    return run


@pytest.fixture
def after_update(monkeypatch):
    """`after_update(n, action)` calls `action(learner)` once, after the n-th update."""

    def arrange(number, action):
        update, pending = Learner.update, [action]

        def then_act(learner, *args):
            update(learner, *args)
            if learner.updates == number and pending:
                pending.pop()(learner)

        monkeypatch.setattr(Learner, "update", then_act)

    return arrange


@pytest.fixture
def stopped_run(run, after_update, tmp_path):
    """Start a run, signal it after some updates, and return its folder."""

    def stopped_run(kind="fast", updates=2, number=signal.SIGINT, name="stopped", **flags):
        after_update(updates, lambda _: os.kill(os.getpid(), number))
        with pytest.raises(KeyboardInterrupt):
            run(kind, name=name, **flags)
        return tmp_path / "runs" / name

    return stopped_run


@pytest.fixture(scope="session")
def assert_same_weights():
    def check(first, second):
        one, other = (load_checkpoint(folder / "weights/last.pt") for folder in (first, second))
        torch.testing.assert_close(one.network.state_dict(), other.network.state_dict(), rtol=0, atol=0)
        live = [checkpoint.training["learner"]["weights"] for checkpoint in (one, other)]
        torch.testing.assert_close(*live, rtol=0, atol=0)

    return check


@pytest.fixture(scope="session")
def targets():
    """Targets from xyxy lists. `ignored` rows are an image's number and a box."""

    def targets(boxes, images=None, labels=None, landmarks=None, visible=None, ignored=()):
        count = len(boxes)
        landmarks = torch.zeros(count, 5, 2) if landmarks is None else torch.tensor(landmarks, dtype=torch.float32)
        ignored = torch.tensor(ignored, dtype=torch.float32).view(-1, 5)
        return Targets(
            torch.tensor(images or [0] * count, dtype=torch.int64),
            torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
            torch.tensor(labels or [0] * count, dtype=torch.int64),
            landmarks,
            torch.ones(landmarks.shape[:2], dtype=torch.bool) if visible is None else torch.tensor(visible),
            ignored[:, 0].long(),
            ignored[:, 1:],
        )

    return targets
