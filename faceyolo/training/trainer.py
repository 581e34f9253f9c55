"""The training loop. It never asks which detector it has."""

import logging
import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Event

import torch
from tqdm import tqdm

from faceyolo.data.sampler import Batch, Sampler
from faceyolo.errors import InputError
from faceyolo.models.checkpoint import save_checkpoint
from faceyolo.training import logbook
from faceyolo.training.learner import Learner
from faceyolo.training.meters import EpochMeter
from faceyolo.training.optimizers import scheduled_rate
from faceyolo.training.progress import Progress, Schedule
from faceyolo.training.ranks import Ranks
from faceyolo.training.settings import Settings
from faceyolo.training.validation import Validator

log = logging.getLogger(__name__)

SAVE_SECONDS = 120.0
LOOK_SECONDS = 1.0  # between readings of the loss, each of which waits for a GPU
DRAWN_BATCHES = 3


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

    def run(self, stop: Event) -> bool:
        """Train until the schedule ends, or `stop` is set; save either way. Returns whether the run is finished."""
        progress, schedule = self.progress, self.schedule
        self._batches = self.sampler.batches(progress.step, self.workers, pin=self.ranks.device.type == "cuda")
        self._meter, self._unreadable = EpochMeter(self.ranks.device), set[str]()
        self.waited_seconds = 0.0
        began, looked, self._saved = time.monotonic() - progress.seconds, progress.seconds, progress.seconds
        bar_format = "{percentage:3.0f}% {elapsed}<{remaining} {desc}"
        hidden, done = None if self.ranks.leads else True, schedule.share_done(progress)
        with tqdm(total=1.0, initial=done, bar_format=bar_format, leave=False, disable=hidden) as bar:
            while True:
                if schedule.ends_epoch(progress) and progress.step not in [
                    row["step"] for row in progress.history[-1:]
                ]:
                    self._close_epoch()
                if schedule.share_done(progress) == 1:
                    return True
                batch = self._update()
                stopped, progress.seconds = self.ranks.largest(stop.is_set(), time.monotonic() - began)
                if progress.seconds - looked > LOOK_SECONDS:
                    looked = progress.seconds
                    bar.set_description_str(self._status(self._finite_losses(), batch), refresh=False)
                    bar.update(schedule.share_done(progress) - bar.n)
                if stopped or (progress.seconds - self._saved > SAVE_SECONDS and not self.settings.nosave):
                    self._save()
                if stopped:
                    return False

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

    def _finite_losses(self) -> dict[str, float]:
        parts = self.ranks.gather(self._meter.losses())
        losses = {name: sum(part[name] for part in parts) / len(parts) for name in parts[0]}
        if broken := [name for name, value in losses.items() if not math.isfinite(value) and name != "total"]:
            raise InputError(
                f"the loss ({', '.join(broken)}) was no longer finite at step {self.progress.step}: training diverged. "
                f"Checkpoints are untouched. Try a lower rate than --set lr0={self.learner.recipe.lr0:g}"
            )
        return losses

    def _close_epoch(self) -> None:
        progress, recipe = self.progress, self.learner.recipe
        share_done, epoch = self.schedule.share_done(progress), progress.step / self.schedule.steps_per_epoch
        saves, losses = share_done == 1 or not self.settings.nosave, self._finite_losses()
        row = {"epoch": epoch, "step": progress.step, "seconds": progress.seconds}
        row["lr"] = scheduled_rate(recipe, share_done) * self.schedule.warmth(progress)
        row |= {f"loss/{name}": value for name, value in losses.items()} | self._meter.assignment()
        log.info(self._status(losses))

        if self.validator and (share_done == 1 or (epoch % recipe.val_every == 0 and not self.settings.notest)):
            if saves:
                self._save()  # validation is long, and a run killed during it should lose nothing
            self.learner.share_average()
            validation = self.validator(self.learner.average)
            log.info(f"  {validation.report}")
            row |= {f"val/{name}": value for name, value in validation.figures.items()}
            if saves and validation.fitness >= progress.best_fitness:
                progress.best_fitness = validation.fitness
                self.ranks.by_leader(lambda: save_checkpoint(self.folder / "weights/best.pt", self.learner.average))
        progress.history.append(row)
        if saves:
            self._save()
        self.ranks.by_leader(lambda: logbook.write_history(self.folder, progress.history))
        self.ranks.by_leader(lambda: logbook.log_to_tensorboard(self.folder, row))
        self._meter = EpochMeter(self.ranks.device)

    def _save(self) -> None:
        self._finite_losses()
        training = {
            "settings": self.settings.model_dump(mode="json"),
            "recipe": self.learner.recipe.model_dump(mode="json"),
            "progress": asdict(self.progress),
            "learner": self.learner.state(),
        }
        self.ranks.by_leader(lambda: save_checkpoint(self.folder / "weights/last.pt", self.learner.average, training))
        self._saved = self.progress.seconds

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
