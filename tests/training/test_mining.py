import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from faceyolo import Faces
from faceyolo.config.recipe import load_recipe
from faceyolo.data.crops import CropSampler
from faceyolo.data.records import Annotations
from faceyolo.data.spots import Spots
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.training import mining
from faceyolo.training.run import train

MINES = ["mined_share=0.8", "mine_every=2"]


def square(x, side=10):
    return [x, 0, x + side, side]


def test_mistakes_by_hand():
    # Found; found weakly; badly placed; found as another class; ignored; not found at all.
    labels = Annotations.blank(6, 0)
    labels.boxes[:], labels.ignored[4] = [square(100 * n) for n in range(6)], True
    boxes = np.float32([square(1), square(100), square(204), square(300), square(400), square(508), square(900)])
    scores, classes = np.float32([0.9, 0.5, 0.9, 0.9, 0.4, 0.4, 0.4]), np.array([0, 0, 0, 1, 0, 0, 0])
    faces = Faces(boxes, scores, np.zeros((7, 0, 2)), classes)
    missed, false = mining.mistakes(faces, labels, conf=0.6)
    assert (missed[:, 0].tolist(), false[:, 0].tolist()) == ([100, 200, 300, 500], [508, 900])
    assert [len(part) for part in mining.mistakes(faces[:0], labels, 0.6)] == [5, 0]
    assert [len(part) for part in mining.mistakes(faces, labels[:0], 0.6)] == [0, 7]


def test_spots_are_drawn_by_test_size_and_a_crowd_counts_less():
    boxes, owners = np.float32([square(0)] * 5 + [square(0, 40)]), np.array([0, 0, 0, 0, 1, 1])
    spots, rng = Spots(boxes, owners, scales=np.array([2, 2]), crowd_power=0), np.random.default_rng(0)
    assert spots.draw(0, 15, rng) is None and spots.sizes[spots.draw(50, 100, rng)] == 80
    # The first image's four faces weigh 1 together, and the second's two a half each.
    assert np.mean([spots.owners[spots.draw(15, 25, rng)] for _ in range(2000)]) == pytest.approx(1 / 3, abs=0.04)


def test_crops_go_to_a_mistake_at_its_own_scale(dataset):
    recipe = load_recipe("hyp.fast").model_copy(update={"mined_share": 0.75, "img_size": dataset.train[0].width})
    images = [dataset.train[0], replace(dataset.train[0], faces=dataset.train[0].faces[:0])]
    sampler, rng = CropSampler(images, recipe, stride=32, flip_order=None), np.random.default_rng(0)
    sampler.dwell_on(np.array([[1.0, 20, 20, 40, 40]]))
    size = sampler.mistakes.sizes[0]
    views = [view for _ in range(400) if (view := sampler._view_of_face(size, 64, 2, rng))[0] == 1]
    assert len(views) == pytest.approx(300, abs=30)
    assert all(zoom * 20 == pytest.approx(size) and (abs(center - 30) < 32 / zoom).all() for _, zoom, center in views)
    assert not any(sampler._view_of_face(2 * size, 64, 2, rng)[0] for _ in range(50))


@pytest.mark.parametrize("workers", [0, 1])
def test_mining_changes_the_run_and_resumes_exactly(run, stopped_run, assert_same_weights, caplog, workers):
    unbroken = run(epochs=5, set=MINES, workers=workers)
    assert caplog.text.count("Mined") == 2, "after epochs 1 and 3, and not at the end"
    plain = run(epochs=5).learner.network.state_dict()
    assert not all(torch.equal(plain[name], value) for name, value in unbroken.learner.network.state_dict().items())
    for updates in (3, 5):  # with mining due, and after it
        train(resume=(folder := stopped_run(updates=updates, name=f"at{updates}", epochs=5, set=MINES)))
        assert_same_weights(folder, unbroken.folder)


def test_mistakes_are_dropped_when_the_training_images_change(stopped_run, cartoons, tmp_path):
    data = shutil.copytree(cartoons, tmp_path / "data")
    folder = stopped_run(updates=4, data=data, steps=5, set=MINES)
    assert len(load_checkpoint(folder / "weights/last.pt").training["mistakes"])
    next(data.glob("WIDER_train/images/*/*.jpg")).unlink()
    assert train(resume=folder, data=data).mistakes is None
