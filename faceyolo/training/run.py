"""Putting a run together, new or resumed, and seeing it through."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, current_thread, main_thread
from typing import Any

from faceyolo.config.recipe import Recipe
from faceyolo.data.crops import CropSampler
from faceyolo.data.dataset import load_dataset
from faceyolo.data.mosaic import MosaicSampler
from faceyolo.data.records import Dataset
from faceyolo.data.sampler import Sampler
from faceyolo.errors import InputError
from faceyolo.models.network import Network
from faceyolo.training import folders, machine
from faceyolo.training.learner import Learner
from faceyolo.training.preparation import prepare, with_model_landmarks
from faceyolo.training.progress import Progress, Schedule
from faceyolo.training.ranks import Ranks, joined_ranks
from faceyolo.training.resuming import SavedRun, checksums
from faceyolo.training.settings import Settings
from faceyolo.training.trainer import Trainer
from faceyolo.training.validation import Validator

log = logging.getLogger(__name__)

SAMPLERS = {"mosaic": MosaicSampler, "crops": CropSampler}


def train(resume: str | Path | bool = False, **flags: Any) -> Trainer:
    """Run train.py from Python; keywords are its flags. On Ctrl-C or SIGTERM, saves and raises KeyboardInterrupt."""
    given = Settings.from_flags(flags)
    saved = SavedRun.open(resume, given) if resume else None
    settings = saved.settings if saved else given

    with joined_ranks(settings.device) as ranks, machine.explaining_memory_errors():
        logging.getLogger("faceyolo").setLevel(logging.INFO if ranks.leads else logging.WARNING)
        trainer = _assemble(settings, ranks, saved)
        with folders.held(trainer.folder, ranks):
            if not saved:
                ranks.by_leader(lambda: folders.clear(trainer.folder))
            _announce(trainer)
            with _stop_requests() as stop:
                finished = trainer.run(stop)
    last = trainer.folder / folders.LAST
    if not finished:
        log.info(f"Stopped and saved. Carry on with --resume {last}")
        raise KeyboardInterrupt
    log.info(f"Finished {trainer.progress.step:,} steps in {trainer.progress.seconds / 60:.1f} minutes: {last}")
    return trainer


def _assemble(settings: Settings, ranks: Ranks, saved: SavedRun | None) -> Trainer:
    machine.tune(ranks.device)
    dataset = load_dataset(settings.data, settings.single_cls)
    if all(image.faces.ignored.all() for image in dataset.train):
        raise InputError(f"{settings.data} has no labelled training faces; `faceyolo check` shows what it holds")
    if saved:
        network, recipe, progress = saved.network, saved.recipe, saved.progress_on(dataset)
    else:
        network, recipe = prepare(settings, dataset, ranks.gpus)
        progress = Progress(label_checksums=checksums(dataset))
    dataset = with_model_landmarks(dataset, network, settings, ranks.device, recipe.img_size)

    learner = Learner(network, recipe, ranks.device, distributed=ranks.count > 1, sync_bn=_syncs(settings, ranks))
    sampler = _sampler(dataset, network, recipe, settings, ranks)
    schedule = Schedule(settings, recipe, sampler.steps_per_epoch)
    test_size = settings.img_size[-1] if settings.img_size else recipe.img_size
    validator = Validator(dataset, test_size, ranks) if dataset.val else None
    if saved:
        saved.check_length(schedule, progress)
        learner.restore(saved.state["learner"])
    folder = saved.folder if saved else ranks.by_leader(lambda: folders.create(settings))
    workers = machine.default_workers(ranks) if settings.workers is None else settings.workers
    mistakes = saved.mistakes_on(progress) if saved else None
    return Trainer(settings, learner, sampler, validator, schedule, progress, ranks, folder, workers, mistakes)


def _syncs(settings: Settings, ranks: Ranks) -> bool:
    syncs = settings.sync_bn and ranks.count > 1
    if syncs and not ranks.gpus:
        raise InputError("--sync-bn needs GPUs: torch does not synchronise BatchNorm on CPUs")
    return syncs


def _sampler(dataset: Dataset, network: Network, recipe: Recipe, settings: Settings, ranks: Ranks) -> Sampler:
    caches = recipe.cache_images or settings.cache_images or settings.cache_gb
    return SAMPLERS[recipe.sampler](
        dataset.train,
        recipe,
        stride=network.stride,
        flip_order=network.config.flip_order,
        seed=settings.seed,
        cache_bytes=machine.cache_budget(settings.cache_gb) // ranks.on_this_machine if caches else 0,
        rank=ranks.rank,
        world_size=ranks.count,
    )


def _announce(trainer: Trainer) -> None:
    parameters = sum(parameter.numel() for parameter in trainer.learner.network.parameters())
    validated = len(trainer.validator.dataset.val) if trainer.validator else 0
    log.info(
        f"Training {parameters:,} parameters on {trainer.ranks.device}: {len(trainer.sampler.images):,} images, "
        f"{validated:,} to validate, {trainer.sampler.steps_per_epoch:,} steps an epoch. Results go to {trainer.folder}"
    )


@contextmanager
def _stop_requests() -> Iterator[Event]:
    """An event that Ctrl-C and SIGTERM set, in place of ending the process in the middle of a step."""
    stop = Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
