"""The training loop. It never asks which detector it has."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from faceyolo.data.crops import CropSampler
from faceyolo.data.sampler import Batch, Sampler
from faceyolo.errors import InputError
from faceyolo.models.checkpoint import save_checkpoint
from faceyolo.training import logbook
from faceyolo.training.folders import BEST, LAST
from faceyolo.training.learner import Learner
from faceyolo.training.meters import EpochMeter, assignment_figures, mean_losses
from faceyolo.training.mining import mine
from faceyolo.training.optimizers import scheduled_rate
from faceyolo.training.progress import Progress, Schedule
from faceyolo.training.ranks import Ranks
from faceyolo.training.refiner_trial import refiner_wins
from faceyolo.training.searching import Stopped
from faceyolo.training.settings import Settings
from faceyolo.training.validation import Validator

log = logging.getLogger(__name__)

SAVE_SECONDS = 120.0
PLOT_SECONDS = 30.0  # drawing takes longer than an epoch of a small data set
LOOK_SECONDS = 1.0  # between readings of the loss, each of which waits for a GPU
DRAWN_BATCHES = 3
LAST_MINING = 0.9  # of a run; later, the rate is too low to repay the search


@dataclass
class Trainer:
    settings: Settings
    learner: Learner
    sampler: Sampler
    validator: Validator | None
    schedule: Schedule
    progress: Progress
    ranks: Ranks
    folder: Path
    workers: int
    mistakes: np.ndarray | None = None  # as last mined

    def run(self, stop: Event) -> bool:
        """Train until the schedule ends, or `stop` is set; save either way. Returns whether the run is finished."""
        progress = self.progress
        self._meter, self._unreadable = EpochMeter(self.ranks.device), set[str]()
        self._saved = self._plotted = progress.seconds
        self.waited_seconds = 0.0  # for batches
        self.ranks.by_leader(self._write_settings)
        if not progress.step and not self.settings.nosave:
            self._save()  # so that there is something to resume, however early the run is killed
        if self.settings.minutes and self.schedule.share_done(progress) < 1:
            self.sampler.pictures.fill(stop)  # before the clock starts
        self._start_loader()
        try:
            with suppress(Stopped):
                self._loop(stop)
        finally:
            self._batches.close()
        finished = self.schedule.share_done(progress) == 1 and not self._epoch_is_due()
        if not finished:
            self._save()
        # Also where nothing was left to do: the run may have been killed between its checkpoint and its table.
        self._write_results(plot=True)
        return finished

    def _start_loader(self) -> None:
        if isinstance(self.sampler, CropSampler) and self.mistakes is not None:
            self.sampler.dwell_on(self.mistakes)
        self._batches = self.sampler.batches(self.progress.step, self.workers, pin=self.ranks.device.type == "cuda")

    def _loop(self, stop: Event) -> None:
        progress, schedule = self.progress, self.schedule
        began, looked = time.monotonic() - progress.seconds, progress.seconds
        bar_format = "{percentage:3.0f}% {elapsed}<{remaining} {desc}"
        hidden, done = None if self.ranks.leads else True, schedule.share_done(progress)
        with tqdm(total=1.0, initial=done, bar_format=bar_format, leave=False, disable=hidden) as bar:
            while True:
                if self._epoch_is_due():
                    self._close_epoch(stop)
                if schedule.share_done(progress) == 1:
                    return
                batch = self._update()
                must_stop = stop.is_set() or self.ranks.orphaned
                stopped, progress.seconds = self.ranks.largest(must_stop, time.monotonic() - began)
                if stopped:
                    return
                if progress.seconds - looked > LOOK_SECONDS:
                    looked = progress.seconds
                    bar.set_description_str(self._status(self._read_losses(), batch), refresh=False)
                    bar.update(schedule.share_done(progress) - bar.n)
                if progress.seconds - self._saved > SAVE_SECONDS and not self.settings.nosave:
                    self._save()

    def _epoch_is_due(self) -> bool:
        """Whether an epoch has ended, and has no row in the history yet."""
        history = self.progress.history
        return self.schedule.ends_epoch(self.progress) and not (history and history[-1]["step"] == self.progress.step)

    def _update(self) -> Batch:
        progress, device = self.progress, self.ranks.device
        share_done, warmth = self.schedule.share_done(progress), self.schedule.warmth(progress)
        # Dropout too must depend on the step alone.
        torch.default_generator.manual_seed(hash((self.settings.seed, self.ranks.rank, progress.step)))
        for steps_left in reversed(range(self.schedule.steps_in_update(progress))):
            batch = self._next_batch()
            images, targets = batch.images.to(device, non_blocking=True), batch.targets.to(device)
            self._meter.add(self.learner.learn_from(images, targets, ends_update=not steps_left), targets)
            progress.step += 1
        self.learner.update(share_done, warmth)
        return batch

    def _next_batch(self) -> Batch:
        asked = time.monotonic()
        batch = next(self._batches)
        self.waited_seconds += time.monotonic() - asked
        for problem in sorted(set(batch.problems) - self._unreadable):
            self._unreadable.add(problem)
            log.warning(f"Training without one picture: {problem}")
        if len(self._unreadable) > len(self.sampler.images) / 2:
            raise InputError("most of the training pictures cannot be read; is their disk still there?")
        if self.progress.step < DRAWN_BATCHES and self.ranks.leads:
            path = self.folder / f"train_batch{self.progress.step}.jpg"
            logbook.draw_batch(path, batch, self.learner.network.config.class_names)
        return batch

    def _read_losses(self) -> dict[str, float]:
        """The epoch's means so far, over all ranks. Ends the run if they are not finite."""
        sums = self.progress.epoch_sums
        for part in self.ranks.gather(self._meter.take()):
            sums |= {name: sums.get(name, 0) + value for name, value in part.items()}
        losses = mean_losses(sums)
        if broken := [name for name, value in losses.items() if not math.isfinite(value) and name != "total"]:
            raise InputError(
                f"the loss ({', '.join(broken)}) was no longer finite at step {self.progress.step}: training diverged. "
                f"Checkpoints are untouched. Try a lower rate than --set lr0={self.learner.recipe.lr0:g}"
            )
        return losses

    def _close_epoch(self, stop: Event) -> None:
        progress, recipe = self.progress, self.learner.recipe
        share_done, epoch = self.schedule.share_done(progress), progress.step / self.schedule.steps_per_epoch
        saves, losses = share_done == 1 or not self.settings.nosave, self._read_losses()
        row = {"epoch": epoch, "step": progress.step, "seconds": progress.seconds}
        row["lr"] = scheduled_rate(recipe, share_done) * self.schedule.warmth(progress)
        row |= {f"loss/{name}": value for name, value in losses.items()} | assignment_figures(progress.epoch_sums)
        log.info(self._status(losses))

        tests = share_done == 1 or (epoch % recipe.val_every == 0 and not self.settings.notest)
        if tests and self.learner.average.refiner:
            self._try_refiner()
        if tests and self.validator:
            if saves:
                self._save()  # validation is long, and a run killed during it should lose nothing
            self.learner.share_average()
            validation = self.validator(self.learner.average, stop)
            log.info(f"  {validation.report}")
            row |= {f"val/{name}": value for name, value in validation.figures.items()}
            if saves and validation.fitness >= progress.best_fitness:
                progress.best_fitness = validation.fitness
                self._write_checkpoint(BEST)
        mines = recipe.sampler == "crops" and recipe.mined_share and (epoch - 1) % recipe.mine_every == 0
        if mines and share_done < LAST_MINING:
            self._mine(stop)
        progress.history.append(row)
        progress.epoch_sums = {}
        self.ranks.by_leader(lambda: logbook.log_to_tensorboard(self.folder, row))
        if saves:
            self._save()
        self._write_results(plot=share_done < 1 and progress.seconds - self._plotted > PLOT_SECONDS)

    def _mine(self, stop: Event) -> None:
        self._batches.close()  # its workers hold batches that were cut around the old mistakes
        self.learner.share_average()
        self.mistakes = mine(self.learner.average, self.sampler.images, self.learner.recipe.img_size, self.ranks, stop)
        self._start_loader()

    def _try_refiner(self) -> None:
        network, img_size = self.learner.average, self.learner.recipe.img_size
        wins = self.ranks.by_leader(lambda: refiner_wins(network, self.sampler.images, img_size))
        network.config = network.config.updated(use_refiner=wins)

    def _save(self) -> None:
        self._read_losses()
        training: dict[str, Any] = {
            "settings": self.settings.model_dump(mode="json"),
            "recipe": self.learner.recipe.model_dump(mode="json"),
            "progress": asdict(self.progress),
            "learner": self.learner.state(),
        }
        if self.mistakes is not None:
            training["mistakes"] = torch.from_numpy(self.mistakes)
        self._write_checkpoint(LAST, training)
        self._saved = self.progress.seconds

    def _write_checkpoint(self, name: str, training: dict[str, Any] | None = None) -> None:
        try:
            self.ranks.by_leader(lambda: save_checkpoint(self.folder / name, self.learner.average, training))
        except OSError as error:
            raise InputError(f"cannot write {self.folder / name}: {error}. Earlier checkpoints are whole") from None

    def _write_settings(self) -> None:
        files = {"opt.yaml": self.settings, "hyp.yaml": self.learner.recipe, "model.yaml": self.learner.network.config}
        for name, values in files.items():
            logbook.write_settings(self.folder / name, values)

    def _write_results(self, plot: bool) -> None:
        if not (history := self.progress.history):
            return
        self.ranks.by_leader(lambda: logbook.write_table(self.folder, history))
        if plot:
            self.ranks.by_leader(lambda: logbook.draw_curves(self.folder, history))
            self._plotted = self.progress.seconds

    def _status(self, losses: dict[str, float], batch: Batch | None = None) -> str:
        per_epoch, device = self.schedule.steps_per_epoch, self.ranks.device
        epochs = f"/{math.ceil(self.schedule.steps / per_epoch)}" if math.isfinite(self.schedule.steps) else ""
        parts = [f"epoch {math.ceil(self.progress.step / per_epoch)}{epochs}", f"step {self.progress.step}"]
        if device.type == "cuda":
            parts.append(f"GPU {torch.cuda.memory_reserved(device) / 1e9:.1f} GB")
        parts += [f"{name} {value:.4f}" for name, value in losses.items()]
        if batch:
            parts += [f"targets {len(batch.targets)}", f"size {max(batch.images.shape[1:3])}"]
        return "  ".join(parts)
