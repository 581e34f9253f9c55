"""Putting a run together, new or resumed, and seeing it through."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, current_thread, main_thread
from typing import Any

from faceyolo import resources
from faceyolo.config.reading import validate
from faceyolo.config.recipe import Recipe
from faceyolo.data.crops import CropSampler
from faceyolo.data.dataset import load_dataset
from faceyolo.data.mosaic import MosaicSampler
from faceyolo.errors import InputError
from faceyolo.files import new_run_folder
from faceyolo.models.checkpoint import Checkpoint, load_checkpoint
from faceyolo.training import logbook, machine
from faceyolo.training.learner import Learner
from faceyolo.training.preparation import prepare, with_model_landmarks
from faceyolo.training.progress import Progress, Schedule
from faceyolo.training.ranks import Ranks, joined_ranks
from faceyolo.training.settings import Settings
from faceyolo.training.trainer import Trainer
from faceyolo.training.validation import Validator

log = logging.getLogger(__name__)

SAMPLERS = {"mosaic": MosaicSampler, "crops": CropSampler}


def train(resume: str | Path | bool = False, **flags: Any) -> Trainer:
    """Run train.py from Python; keywords are its flags. On Ctrl-C or SIGTERM, saves and raises KeyboardInterrupt."""
    flags = {name: str(value) if isinstance(value, Path) else value for name, value in flags.items()}
    settings, resumed = validate(Settings, flags, "train.py"), None
    if resume:
        path = _checkpoint_to_resume(resume, Path(settings.project))
        checkpoint = load_checkpoint(path)
        if not checkpoint.training:
            raise InputError(f"{path} holds no training state; resume from a run's last.pt, or pass it as --weights")
        settings = validate(Settings, checkpoint.training["settings"], path).resumed_with(flags)
        resumed = path, checkpoint

    with joined_ranks(settings.device) as ranks:
        logging.getLogger("faceyolo").setLevel(logging.INFO if ranks.leads else logging.WARNING)
        trainer = _assemble(_with_absolute_paths(settings), ranks, resumed)
        with _stop_requests() as stop:
            finished = trainer.run(stop)
    last = trainer.folder / "weights" / "last.pt"
    if not finished:
        log.info(f"Stopped and saved. Carry on with --resume {last}")
        raise KeyboardInterrupt
    log.info(f"Finished {trainer.progress.step:,} steps in {trainer.progress.seconds / 60:.1f} minutes: {last}")
    return trainer


def _assemble(settings: Settings, ranks: Ranks, resumed: tuple[Path, Checkpoint] | None) -> Trainer:
    machine.tune(ranks.device)
    dataset = load_dataset(settings.data, settings.single_cls)
    if all(image.faces.ignored.all() for image in dataset.train):
        raise InputError(f"{settings.data} has no labelled training faces; `faceyolo check` shows what it holds")
    state = resumed[1].training if resumed else None
    if resumed and state:
        network, recipe = resumed[1].network, validate(Recipe, state["recipe"], resumed[0])
        if len(dataset.names) != network.config.nc or recipe.batch_size % ranks.count:
            raise InputError(
                f"{resumed[0]} had {network.config.nc} classes and a batch of {recipe.batch_size}, "
                f"which do not suit {settings.data} and {ranks.count} processes"
            )
    else:
        network, recipe = prepare(settings, dataset, ranks.count * (ranks.device.type == "cuda"), ranks.count)
    dataset = with_model_landmarks(dataset, network, settings, ranks.device)
    if settings.sync_bn and ranks.count > 1 and ranks.device.type != "cuda":
        raise InputError("--sync-bn needs GPUs: torch does not synchronise BatchNorm on CPUs")

    sync_bn = settings.sync_bn and ranks.count > 1
    learner = Learner(network, recipe, ranks.device, distributed=ranks.count > 1, sync_bn=sync_bn)
    caches = recipe.cache_images or settings.cache_images or settings.cache_gb
    sampler = SAMPLERS[recipe.sampler](
        dataset.train,
        recipe,
        stride=network.stride,
        flip_order=network.config.flip_order,
        seed=settings.seed,
        cache_bytes=machine.cache_budget(settings.cache_gb) // ranks.on_this_machine if caches else 0,
        rank=ranks.rank,
        world_size=ranks.count,
    )
    schedule = Schedule(settings, recipe, sampler.steps_per_epoch)
    test_size = settings.img_size[-1] if settings.img_size else recipe.img_size
    validator = Validator(dataset, test_size, ranks) if dataset.val else None
    progress = Progress(**state["progress"]) if state else Progress()
    if resumed and state:
        learner.restore(state["learner"])
        folder = resumed[0].parent.parent
        if schedule.share_done(progress) == 1:
            log.info("This run has reached its length; give more --epochs, --steps or --minutes to extend it")
    else:
        folder = ranks.by_leader(lambda: _new_folder(settings))
    for name, values in (("opt.yaml", settings), ("hyp.yaml", recipe), ("model.yaml", network.config)):
        ranks.by_leader(lambda: logbook.write_settings(folder / name, values))  # noqa: B023 (called at once)

    log.info(
        f"Training {sum(parameter.numel() for parameter in network.parameters()):,} parameters on {ranks.device}: "
        f"{len(dataset.train):,} images, {len(dataset.val):,} to validate, {sampler.steps_per_epoch:,} steps an epoch. "
        f"Results go to {folder}"
    )
    if settings.minutes and schedule.share_done(progress) < 1:
        sampler.pictures.fill()  # before the clock starts
    workers = machine.default_workers(ranks) if settings.workers is None else settings.workers
    return Trainer(settings, learner, sampler, validator, schedule, progress, ranks, folder, workers)


def _checkpoint_to_resume(resume: str | Path | bool, project: Path) -> Path:
    if isinstance(resume, bool):
        found = max(project.glob("*/weights/last.pt"), key=lambda path: path.stat().st_mtime, default=None)
        if found is None:
            raise InputError(f"{project} holds no run to resume; give --resume the path of a last.pt")
        return found.absolute()
    path = Path(resume).expanduser().absolute()
    path = path / "weights" / "last.pt" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    # The run goes on in the folder above; anywhere else, that would write among other files.
    if path.parts[-2:] != ("weights", "last.pt"):
        raise InputError(f"--resume takes a run's weights/last.pt, not {path}; start from other files with --weights")
    return path


def _with_absolute_paths(settings: Settings) -> Settings:
    """So that a run resumes from any folder."""
    paths = {name: Path(value).expanduser() for name in ("data", "weights") if (value := getattr(settings, name))}
    return settings.model_copy(update={name: str(path.absolute()) for name, path in paths.items() if path.exists()})


def _new_folder(settings: Settings) -> Path:
    folder = new_run_folder(Path(settings.project).expanduser(), settings.name, settings.exist_ok)
    inputs = [resources.find(name, "weights", ".pt") for name in (settings.weights, settings.backbone) if name]
    inputs += [Path(name) for name in (settings.cfg, settings.hyp, settings.data) if name]
    outputs = ("weights/last.pt", "weights/best.pt", "opt.yaml", "hyp.yaml", "model.yaml")
    for path in {path.resolve() for path in inputs} & {(folder / name).resolve() for name in outputs}:
        raise InputError(f"this run would overwrite its own input, {path}; choose another --name")
    return folder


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
