import math
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from faceyolo.config.recipe import Recipe
from faceyolo.models.network import create_model
from faceyolo.training import anchors
from faceyolo.training.learner import Learner
from faceyolo.training.muon import NEWTON_SCHULZ, Muon, orthogonalise
from faceyolo.training.optimizers import build_optimizers, scheduled_rate, set_rates
from faceyolo.training.progress import Progress, Schedule
from faceyolo.training.settings import Settings


@given(rows=st.integers(1, 12), columns=st.integers(1, 12))
def test_orthogonalising_applies_the_quintic_to_each_singular_value(rows, columns):
    matrices = torch.randn(2, rows, columns, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    left, values, right = torch.linalg.svd(matrices, full_matrices=False)
    values, (a, b, c) = values / values.norm(dim=1, keepdim=True), NEWTON_SCHULZ
    for _ in range(5):
        values = a * values + b * values**3 + c * values**5
    torch.testing.assert_close(orthogonalise(matrices), left @ values.diag_embed() @ right)
    assert not orthogonalise(0 * matrices).any()


@pytest.mark.parametrize("shape", [(6, 4, 3, 3), (16, 4, 1, 1)])
def test_muon_follows_torchs_on_the_flattened_weights(shape):
    torch.manual_seed(0)
    weights = [nn.Parameter(torch.randn(shape).contiguous(memory_format=torch.channels_last)) for _ in range(2)]
    flat = [nn.Parameter(weight.detach().flatten(1).clone()) for weight in weights]
    ours = Muon(weights, lr=0.1, momentum=0.9, weight_decay=0.5)
    theirs = torch.optim.Muon(flat, lr=0.1, momentum=0.9, weight_decay=0.5, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for weight, matrix in zip(weights, flat, strict=True):
            weight.grad = torch.randn_like(weight)
            matrix.grad = weight.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    # Each of the three updates is about 0.02, and torch's are computed in bfloat16.
    torch.testing.assert_close([weight.flatten(1) for weight in weights], flat, atol=3e-3, rtol=0)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw", "muon"])
def test_each_weight_has_one_optimiser_and_only_matrices_decay(tiny, optimizer):
    network = create_model(tiny["scratch"])
    optimizers = build_optimizers(network, Recipe(optimizer=optimizer, batch_size=24))
    decays = [(p, group["weight_decay"]) for one in optimizers for group in one.param_groups for p in group["params"]]
    assert sorted(id(parameter) for parameter, _ in decays) == sorted(map(id, network.parameters()))
    assert all(decay == pytest.approx(0.0005 * 72 / 64 * (parameter.ndim > 1)) for parameter, decay in decays)
    assert sum(len(one.param_groups[0]["params"]) for one in optimizers[1:]) == 4 * (optimizer == "muon")


def test_rates_by_hand(tiny):
    cosine = [scheduled_rate(Recipe(), share) for share in (0, 1 / 3, 0.5, 1)]
    assert cosine == pytest.approx([0.01, 0.008, 0.006, 0.002])
    linear = Recipe(schedule="linear", flat_share=0.2, lrf=0)
    assert [scheduled_rate(linear, share) for share in (0.1, 0.2, 0.8, 1)] == pytest.approx([0.01, 0.01, 0.0025, 0])

    (sgd,) = build_optimizers(create_model(tiny["scratch"]), Recipe())
    set_rates([sgd], Recipe(), progress=0, warmth=0.5)
    assert [group["lr"] for group in sgd.param_groups] == pytest.approx([0.005, 0.005, 0.055])
    assert sgd.param_groups[0]["momentum"] == pytest.approx((0.8 + 0.937) / 2)


def test_lengths_and_warm_up_by_hand():
    progress = Progress(step=499, seconds=30)
    lengths = [{}, {"epochs": 10}, {"steps": 998}, {"minutes": 2}]
    schedules = [Schedule(Settings(**length), Recipe(), steps_per_epoch=499) for length in lengths]
    assert [schedule.share_done(progress) for schedule in schedules] == pytest.approx([1 / 250, 0.1, 0.5, 0.25])
    assert [schedule.warmth(progress) for schedule in schedules] == pytest.approx([500 / 1497] * 2 + [1, 0.25 / 0.3])
    assert Schedule(Settings(), Recipe(), steps_per_epoch=100).warmth(progress) == 0.5  # at least 1,000 steps


@given(steps=st.integers(1, 200), per_epoch=st.integers(1, 30), batch=st.integers(1, 100))
def test_updates_end_on_every_epoch_and_on_the_last_step(steps, per_epoch, batch):
    schedule, progress, ends = Schedule(Settings(steps=steps), Recipe(batch_size=batch), per_epoch), Progress(), []
    while schedule.share_done(progress) < 1:
        count = schedule.steps_in_update(progress)
        assert 1 <= count <= max(round(64 / batch), 1)
        progress.step += count
        ends += [progress.step] * schedule.ends_epoch(progress)
    assert ends == [*range(per_epoch, steps, per_epoch), steps]


def test_the_average_follows_yolov5s_ramp(tiny, targets):
    learner = Learner(create_model(tiny["scratch"]), Recipe(), torch.device("cpu"))
    learner.updates, before = 1999, deepcopy(learner.average.state_dict())
    learner.learn_from(torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8), targets([[8, 8, 30, 30]]))
    learner.update(0, 1)
    decay, live = 0.9999 * (1 - math.exp(-1)), learner.network.state_dict()
    for name, tensor in learner.average.state_dict().items():
        if tensor.is_floating_point():
            torch.testing.assert_close(tensor, decay * before[name] + (1 - decay) * live[name])


@pytest.mark.parametrize("kind", ["scratch", "fast"])
def test_accumulated_batches_take_the_step_of_one_joined_batch(tiny, kind, targets):
    images, box = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8), [8, 8, 30, 30]
    network = create_model(tiny[kind])
    apart, joined = (Learner(deepcopy(network), Recipe(), torch.device("cpu")) for _ in range(2))
    for _ in range(4):
        apart.learn_from(images, targets([box]))
    joined.learn_from(images.repeat(4, 1, 1, 1), targets([box] * 4, images=[0, 1, 2, 3]))
    apart.update(0, 1)
    joined.update(0, 1)
    torch.testing.assert_close(*(list(one.network.parameters()) for one in (apart, joined)), atol=1e-4, rtol=0)


def test_anchor_coverage_by_hand():
    sizes, shapes = np.array([[10.0, 10], [30, 30], [40, 5], [200, 200]]), np.array([[10.0, 10], [50, 50]])
    assert anchors.coverage(sizes, shapes, anchor_t=4) == (0.75, 0.5)
    assert anchors.shape_iou(sizes[2:3], shapes)[0].tolist() == pytest.approx([50 / 250, 200 / 2500])


def test_k_means_finds_planted_shapes_however_rare():
    planted = np.array([[8.0, 10], [30, 40], [200, 150]])
    sizes = np.repeat(planted, [900, 90, 10], 0) * np.random.default_rng(0).uniform(0.9, 1.1, (1000, 2))
    np.testing.assert_allclose(anchors.fit_anchors(sizes, 3), planted, rtol=0.05)


def test_anchors_are_refitted_only_if_they_miss_faces(dataset):
    recipe, good, bad = Recipe(img_size=256), [[16, 20], [64, 80]], [[1, 1], [2, 2]]
    assert anchors.checked_anchors(good, dataset.train, recipe) == good
    fitted = np.array(anchors.checked_anchors(bad, dataset.train, recipe))
    assert anchors.coverage(anchors.face_sizes(dataset.train, 256), fitted, 4)[1] == 1
