"""Finding a saved run, and checking that it can go on as it is now asked to."""

import logging
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from faceyolo.config.reading import validate
from faceyolo.config.recipe import Recipe
from faceyolo.data.records import Dataset, LabelledImage
from faceyolo.errors import InputError
from faceyolo.files import user_path
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.models.network import Network
from faceyolo.training.folders import LAST
from faceyolo.training.progress import Progress, Schedule
from faceyolo.training.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    network: Network
    recipe: Recipe
    settings: Settings  # the saved ones, with the changes that were asked for
    state: dict[str, Any]
    data_is_named: bool
    length_changes: bool

    @classmethod
    def open(cls, resume: str | Path | bool, given: Settings) -> Self:
        path = _latest(given) if isinstance(resume, bool) else _named(resume)
        network, state = load_checkpoint(path)
        if not state:
            raise InputError(f"{path} holds no training state; resume from a run's last.pt, or pass it as --weights")
        before, recipe = validate(Settings, state["settings"], path), validate(Recipe, state["recipe"], path)
        settings = before.resumed_with(given.model_dump(exclude_unset=True))
        data_is_named = "data" in given.model_fields_set
        return cls(path.parents[1], network, recipe, settings, state, data_is_named, settings.length != before.length)

    def progress_on(self, dataset: Dataset) -> Progress:
        """The saved counters. Labels that have changed are taken only if --data was given again."""
        config, data, landmarks = self.network.config, self.settings.data, dataset.train_landmarks
        landmarks_fit = not (config.landmarks and landmarks) or config.landmarks == landmarks
        if dataset.names != config.class_names or not landmarks_fit:
            raise InputError(
                f"{self.folder} learns {config.class_names} with {config.landmarks} landmarks, but {data} has "
                f"{dataset.names} with {landmarks}; start a new run with --weights {self.folder / LAST}"
            )
        progress, now = Progress(**self.state["progress"]), checksums(dataset)
        if changed := [split for split, checksum in progress.label_checksums.items() if checksum != now[split]]:
            change = f"the {' and '.join(changed)} labels of {data} have changed since this run was saved"
            if not self.data_is_named:
                raise InputError(f"{change}; to go on with them as they are now, add --data {data}")
            log.warning(f"Going on, although {change}")
        if "val" in changed:
            progress.best_fitness = Progress.best_fitness  # scores on other pictures cannot be compared
        progress.label_checksums = now
        return progress

    def mistakes_on(self, progress: Progress) -> np.ndarray | None:
        """What the run last mined, unless its training labels have changed since."""
        if (
            "mistakes" in self.state
            and self.state["progress"]["label_checksums"]["train"] == progress.label_checksums["train"]
        ):
            return self.state["mistakes"].numpy()
        return None

    def check_length(self, schedule: Schedule, progress: Progress) -> None:
        if schedule.share_done(progress) < 1:
            return
        done = (
            f"{self.folder} has had {progress.step:,} steps, {progress.step / schedule.steps_per_epoch:.1f} epochs "
            f"or {progress.seconds / 60:.1f} minutes"
        )
        if self.length_changes:
            raise InputError(f"{done}; a new length counts from the run's start, so it must be greater")
        log.info(f"{done}, which is its length; give more --steps, --epochs or --minutes to extend it")


def checksums(dataset: Dataset) -> dict[str, int]:
    return {"train": _checksum(dataset.train), "val": _checksum(dataset.val)}


def _checksum(images: list[LabelledImage]) -> int:
    """Of the labels and not of the paths, so that a data set may move."""
    checksum = len(images)
    for image in images:
        faces = image.faces
        for part in (faces.boxes, faces.labels, faces.landmarks, faces.ignored):
            checksum = zlib.crc32(part.tobytes(), checksum)
    return checksum


def _latest(given: Settings) -> Path:
    """The run in the project that was saved last. With --name exp, the last of exp, exp2, ..."""
    stem, named = Path(given.project).absolute() / given.name, "name" in given.model_fields_set
    pattern = re.escape(stem.name) + r"\d*" if named else ".*"
    found = [path for path in stem.parent.glob(f"*/{LAST}") if re.fullmatch(pattern, path.parents[1].name)]
    if not found:
        which = f"run named {given.name}" if named else "run"
        raise InputError(f"{given.project} holds no {which} to resume; give --resume the path of a last.pt")
    return max(found, key=lambda path: path.stat().st_mtime)


def _named(resume: str | Path) -> Path:
    path = user_path(resume).absolute()
    if path.is_dir():  # the run's folder, or its weights
        path = path / "last.pt" if (path / "last.pt").is_file() else path / LAST
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    # The run goes on in the folder above; anywhere else, that would write among other files.
    if not path.match(LAST):
        raise InputError(f"--resume takes a run's {LAST}, not {path}; start from other files with --weights")
    return path
