"""Batches as a function of seed, step and rank, which is what lets a run resume exactly."""

import math
import os
import signal
from collections.abc import Generator
from itertools import count
from threading import Timer
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from faceyolo.config.recipe import Recipe
from faceyolo.data.augment import stretch
from faceyolo.data.cache import WORKER_START, Pictures
from faceyolo.data.records import Annotations, LabelledImage
from faceyolo.errors import InputError
from faceyolo.geometry import GREY, round_up
from faceyolo.structures import Targets

WORKER_GRACE_SECONDS = 20


class Batch(NamedTuple):
    images: torch.Tensor  # [B, H, W, 3] uint8 RGB
    targets: Targets
    problems: list[str]  # one message for each picture that could not be read


class Source(NamedTuple):
    """A picture with its labels, which are in the pixels of the file."""

    pixels: np.ndarray
    faces: Annotations
    width: int
    height: int

    @property
    def from_pixels(self) -> np.ndarray:
        """The matrix from `pixels`, which may have been reduced, to the labels' coordinates."""
        return stretch(self.width / self.pixels.shape[1], self.height / self.pixels.shape[0])


class Sampler(Dataset[Batch]):
    """`sampler[step]` is this rank's share of that step's batch."""

    steps_per_epoch: int
    kept_detail = 1.6  # pictures are reduced to this many image sizes, since augmentation also zooms in

    def __init__(
        self,
        images: list[LabelledImage],
        recipe: Recipe,
        *,
        stride: int,
        flip_order: list[int] | None,
        seed: int = 0,
        cache_bytes: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        if recipe.batch_size % world_size:
            raise InputError(f"--batch-size {recipe.batch_size} cannot be shared equally among {world_size} processes")
        self.images, self.recipe, self.stride, self.flip_order = images, recipe, stride, flip_order
        self.seed, self.rank, self.world_size = seed, rank, world_size
        self.batch_size = recipe.batch_size // world_size
        self.pictures = Pictures(images, round(self.kept_detail * recipe.img_size), cache_bytes)
        self._problems: list[str] = []
        self.prepare()

    def prepare(self) -> None:
        """Set `steps_per_epoch`, and whatever else depends on the images alone."""
        raise NotImplementedError

    def compose(self, step: int, rng: np.random.Generator) -> tuple[np.ndarray, list[Annotations]]:
        """[B, H, W, 3] RGB pictures, and the labels of each."""
        raise NotImplementedError

    def __getitem__(self, step: int) -> Batch:
        self._problems = []
        pictures, labels = self.compose(step, np.random.default_rng([self.seed, 0, step, self.rank]))
        return Batch(torch.from_numpy(pictures), collate(labels), self._problems)

    def source(self, index: int) -> Source:
        image = self.images[index]
        try:
            return Source(self.pictures[index], image.faces, image.width, image.height)
        except InputError as error:
            self._problems.append(str(error))
            return Source(np.full((2, 2, 3), GREY, np.uint8), image.faces[:0], image.width, image.height)

    def whole_strides(self, side: float) -> int:
        return round_up(math.ceil(side), self.stride)

    def batches(self, first_step: int, workers: int, pin: bool) -> Generator[Batch, None, None]:
        """Endless, from `first_step`; workers prepare batches ahead until this is closed."""
        yield from DataLoader(
            self,
            batch_size=None,
            sampler=count(first_step),
            num_workers=workers,
            pin_memory=pin,
            worker_init_fn=_settle,
            multiprocessing_context=WORKER_START if workers else None,
            generator=torch.Generator(),  # or starting the loader would draw from the numbers that dropout uses
        )


def collate(labels: list[Annotations]) -> Targets:
    joined = Annotations.join(labels)
    images = np.repeat(np.arange(len(labels)), [len(faces) for faces in labels])
    real, ignored = joined[~joined.ignored], joined.ignored
    columns = images[~ignored], real.boxes, real.labels, real.landmarks, real.visible
    return Targets(*map(torch.from_numpy, (*columns, images[ignored], joined.boxes[ignored])))


def _settle(worker: int) -> None:
    cv2.setNumThreads(0)
    # A terminal or a scheduler signals every process, and a worker that dies takes the trainer down before it saves.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _exit_later)


def _exit_later(*_: object) -> None:
    timer = Timer(WORKER_GRACE_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()
