import multiprocessing
from contextlib import closing
from dataclasses import astuple, replace
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from faceyolo.config.recipe import Recipe
from faceyolo.data import cache, sampler
from faceyolo.data.cache import Pictures
from faceyolo.data.crops import CropSampler
from faceyolo.data.mosaic import MosaicSampler

RECIPE = Recipe(img_size=64, batch_size=4, sheet_size=64, sheet_grids=[1, 2])


def make(images, sampler_class=MosaicSampler, recipe=RECIPE, **options):
    return sampler_class(images, recipe, stride=16, flip_order=[1, 0, 2, 4, 3], **options)


def tensors(batch):
    return [batch.images, *astuple(batch.targets)]


@pytest.mark.parametrize("sampler_class", [MosaicSampler, CropSampler])
def test_a_batch_depends_on_seed_and_step_alone(dataset, sampler_class):
    one, cached = make(dataset.train, sampler_class), make(dataset.train, sampler_class, cache_bytes=100_000)
    assert 0 < cached.pictures.kept < 12
    in_order = [one[step] for step in range(8)]
    for step in (7, 2, 7):
        torch.testing.assert_close(tensors(cached[step]), tensors(in_order[step]), rtol=0, atol=0)
    assert not make(dataset.train, sampler_class, seed=1)[2].images.equal(in_order[2].images)


@pytest.mark.parametrize("world_size", [1, 2])
def test_each_epoch_is_shuffled_anew_and_shared_among_ranks(dataset, world_size):
    numbered = [
        replace(image, faces=replace(image.faces, labels=np.full(len(image.faces), number)))
        for number, image in enumerate(dataset.train)
    ]
    recipe = Recipe(img_size=256, batch_size=4, mosaic=0, scale=0, translate=0)
    ranks = [make(numbered, recipe=recipe, rank=rank, world_size=world_size) for rank in range(world_size)]
    order = [n for step in range(6) for one in ranks for n in one[step].targets.labels.unique_consecutive().tolist()]
    assert sorted(order[:12]) == sorted(order[12:]) == list(range(12))
    assert list(range(12)) != order[:12] != order[12:]


def test_ranks_cut_different_crops(dataset):
    first, second = (make(dataset.train, CropSampler, rank=rank, world_size=2)[0].images for rank in range(2))
    assert len(first) == len(second) == 2 and not first.equal(second)


def test_the_cache_keeps_to_its_budget_and_decodes_once(dataset, monkeypatch):
    pictures, read, reads = Pictures(dataset.train, 128, budget=200_000), cache.read_image, []
    monkeypatch.setattr(cache, "read_image", lambda path: reads.append(path) or read(path))
    pictures.fill()
    sizes = [pictures[index].nbytes for index in range(12)]
    assert sum(sizes[: pictures.kept]) <= 200_000 < sum(sizes[: pictures.kept + 1])
    assert sorted(reads) == sorted(image.path for image in dataset.train)


@pytest.mark.parametrize("start", dict.fromkeys([cache.WORKER_START, "spawn"]))
def test_workers_give_the_same_batches_and_fill_the_one_cache(dataset, monkeypatch, start):
    for module in (cache, sampler):
        monkeypatch.setattr(module, "WORKER_START", start)
    mosaics, others = make(dataset.train, cache_bytes=10**7), set(multiprocessing.active_children())
    with closing(mosaics.batches(3, workers=1, pin=False)) as batches:
        epoch = list(islice(batches, 3))
    assert set(multiprocessing.active_children()) == others

    monkeypatch.setattr(cache, "read_image", None)  # all that this process needs, the worker has decoded
    for step, batch in enumerate(epoch, 3):
        torch.testing.assert_close(tensors(batch), tensors(mosaics[step]), rtol=0, atol=0)


def test_torch_pins_every_tensor_of_a_batch(dataset, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor.to("meta"))
    pinned = pin_memory(make(dataset.train)[0])
    assert all(tensor.is_meta for tensor in tensors(pinned))
