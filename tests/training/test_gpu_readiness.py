"""What a CPU can show of a step on a GPU."""

import runpy
from collections import Counter
from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from faceyolo.assigners import candidates
from faceyolo.config.recipe import load_recipe
from faceyolo.losses.refinement import cut_patches
from faceyolo.models.checkpoint import load_checkpoint, save_checkpoint
from faceyolo.models.network import create_model, rgb_input
from faceyolo.training.learner import Learner
from faceyolo.training.meters import EpochMeter, assignment_figures

CPU = torch.device("cpu")
# Operations that read a value or a data-dependent size from the device, or copy a Python list to it.
WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "repeat_interleave", "bincount", "lift_fresh"}


class OperatorWaits(TorchDispatchMode):
    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        by_mask = name in ("index", "index_put", "index_put_", "_index_put_impl_") and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        if name in WAITING or "unique" in name or by_mask:
            self.counts[name] += 1
        return func(*args, **(kwargs or {}))


class HostReads(TorchFunctionMode):
    """On a CPU, these never reach the dispatcher."""

    def __init__(self, counts):
        self.counts = counts

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.cpu):
            self.counts[func.__name__] += 1
        return func(*args, **(kwargs or {}))


@pytest.fixture
def batch(targets):
    torch.manual_seed(0)
    faces = targets([[8, 8, 18, 18], [10, 12, 50, 60]], [0, 1], [0, 1], ignored=[[0, 40, 40, 60, 60]])
    return torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8), faces


def learner_of(path, refiner=None, **options):
    torch.manual_seed(0)
    network = create_model(path, nc=2, refiner=refiner)
    return Learner(network, load_recipe(network.config.recipe).model_copy(update={"clip_norm": 10}), CPU, **options)


def step(learner, batch):
    losses = learner.learn_from(*batch)
    learner.update(0.1, 1)
    return losses


def test_no_tensor_is_made_without_a_device(tiny, kind, batch):
    learner, plain = learner_of(tiny[kind]), learner_of(tiny[kind])
    candidates._column_table.cache_clear()
    with torch.device("meta"):
        meter = EpochMeter(CPU)
        meter.add(step(learner, batch), batch[1])
    step(plain, batch)
    torch.testing.assert_close(learner.average.state_dict(), plain.average.state_dict(), rtol=0, atol=0)
    figures = assignment_figures(meter.take())
    assert figures["unmatched/all"] == 0
    assert 2 * figures["positives/all"] == figures["positives/under 16 px"] + figures["positives/32 to 96 px"] > 0


@pytest.mark.parametrize(("kind", "waits"), [("scratch", 1), ("fast", 2)])
def test_a_step_waits_for_the_device_only_to_count_its_matches(tiny, kind, waits, batch):
    learner, meter, counts = learner_of(tiny[kind], refiner=[8, 8]), EpochMeter(CPU), Counter()
    step(learner, batch)  # the first one builds tables and the optimisers' state
    with HostReads(counts), OperatorWaits(counts):
        meter.add(step(learner, batch), batch[1])
    assert counts == {"nonzero": waits}


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_mixed_precision_keeps_outputs_and_losses_in_float32(tiny, kind, batch, precision):
    exact, mixed, seen = learner_of(tiny[kind]), learner_of(tiny[kind], precision=precision), []
    mixed.network.model[0].register_forward_hook(lambda _, __, features: seen.append(features.dtype))
    mixed.network.register_forward_hook(lambda _, __, predictions: seen.append(predictions.box_codes.dtype))
    torch.testing.assert_close(step(mixed, batch).terms, step(exact, batch).terms, rtol=0.03, atol=0)
    assert seen == [precision, torch.float32]


def test_gpu_check_compares_steps_on_the_same_patches(tiny, batch, root):
    take_step = runpy.run_path(root / "utils/gpu_check.py")["take_step"]
    learners = [learner_of(tiny["fast"], refiner=[8, 8]) for _ in range(2)]
    first, second = (take_step(learner, SimpleNamespace(images=batch[0], targets=batch[1])) for learner in learners)
    assert first.loss == second.loss and torch.equal(first.gradient, second.gradient)


def test_patches_are_drawn_by_the_generator_that_the_trainer_seeds(batch):
    torch.manual_seed(1)
    cut_patches(rgb_input(batch[0]), batch[1], 6)
    wanted = torch.get_rng_state()
    torch.manual_seed(1)
    cut_patches(rgb_input(batch[0].to("meta")), batch[1].to("meta"), 6)
    assert torch.equal(torch.get_rng_state(), wanted)


@pytest.mark.parametrize("overflowing", range(2))
def test_an_overflow_in_one_optimiser_skips_the_update_of_all(tiny, batch, overflowing):
    learner = learner_of(tiny["fast"], precision=torch.float16)
    learner.scaler = torch.amp.GradScaler("cpu", init_scale=4)
    before = deepcopy(list(learner.network.parameters()))
    learner.learn_from(*batch)
    learner.optimizers[overflowing].param_groups[0]["params"][0].grad.fill_(torch.nan)
    learner.update(0.1, 1)
    torch.testing.assert_close(list(learner.network.parameters()), before, rtol=0, atol=0)
    assert learner.scaler.get_scale() == 2
    step(learner, batch)
    assert not any(map(torch.equal, learner.network.parameters(), before))


@pytest.mark.parametrize(("first", "then"), [(torch.float16, torch.float32), (torch.float32, torch.float16)])
def test_state_moves_between_precisions_in_the_layout_that_fused_kernels_need(tiny, batch, tmp_path, first, then):
    learner = learner_of(tiny["fast"], precision=first)
    learner.scaler = torch.amp.GradScaler("cpu", init_scale=4, enabled=first == torch.float16)
    step(learner, batch)
    save_checkpoint(tmp_path / "last.pt", learner.average, learner.state())
    network, state = load_checkpoint(tmp_path / "last.pt")
    resumed = Learner(network, learner.recipe, CPU, then)
    resumed.restore(state)
    assert resumed.learn_from(*batch).total.isfinite()
    assert resumed.optimizers[0].state
    for weight, moments in resumed.optimizers[0].state.items():
        assert moments["exp_avg"].stride() == moments["exp_avg_sq"].stride() == weight.stride()


def test_synchronised_batchnorm_feeds_an_average_that_has_plain_batchnorm(tiny, batch):
    plain, synced = learner_of(tiny["fast"]), learner_of(tiny["fast"], sync_bn=True)
    for learner in (plain, synced):
        step(learner, batch)  # alone, SyncBatchNorm is BatchNorm
    assert sum(isinstance(module, nn.SyncBatchNorm) for module in synced.network.modules()) == 4
    assert not any(isinstance(module, nn.SyncBatchNorm) for module in synced.average.modules())
    torch.testing.assert_close(synced.average.state_dict(), plain.average.state_dict())
