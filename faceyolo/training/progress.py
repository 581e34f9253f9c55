"""How far a run has come, whether its length is in epochs, steps or minutes."""

import math
from dataclasses import dataclass, field

from faceyolo.config.recipe import Recipe
from faceyolo.training.optimizers import accumulation
from faceyolo.training.settings import Settings

MAX_WARMUP_SHARE = 0.3  # so that a short run still reaches its rate, and comes down from it


@dataclass
class Progress:
    """The counters that a checkpoint keeps. A step is one batch."""

    step: int = 0
    seconds: float = 0.0
    best_fitness: float = -1.0
    history: list[dict[str, float]] = field(default_factory=list)
    epoch_sums: dict[str, float] = field(default_factory=dict)  # what the meters have read in this epoch so far
    label_checksums: dict[str, int] = field(default_factory=dict)


class Schedule:
    def __init__(self, settings: Settings, recipe: Recipe, steps_per_epoch: int) -> None:
        self.recipe, self.steps_per_epoch = recipe, steps_per_epoch
        self.seconds = 60 * settings.minutes if settings.minutes else math.inf
        self.steps = (
            math.inf if settings.minutes else settings.steps or (settings.epochs or recipe.epochs) * steps_per_epoch
        )
        self.warmup_steps = max(recipe.warmup_epochs * steps_per_epoch, recipe.warmup_steps, 1)

    def share_done(self, progress: Progress) -> float:
        return min(max(progress.step / self.steps, progress.seconds / self.seconds), 1.0)

    def warmth(self, progress: Progress) -> float:
        """From 0 to 1 over the warm-up."""
        return min(max((progress.step + 1) / self.warmup_steps, self.share_done(progress) / MAX_WARMUP_SHARE), 1.0)

    def steps_in_update(self, progress: Progress) -> int:
        """No update straddles the end of an epoch or of the run, so a checkpoint never has to hold gradients."""
        left_in_epoch = self.steps_per_epoch - progress.step % self.steps_per_epoch
        return int(min(accumulation(self.recipe, self.warmth(progress)), left_in_epoch, self.steps - progress.step))

    def ends_epoch(self, progress: Progress) -> bool:
        return progress.step > 0 and (progress.step % self.steps_per_epoch == 0 or self.share_done(progress) == 1)
