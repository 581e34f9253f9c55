"""Pictures filed by class, for training a backbone as a classifier. Each is labelled as one object that fills it."""

import logging
import math
from pathlib import Path

import cv2
import numpy as np

from faceyolo.data.augment import recolour_to_rgb
from faceyolo.data.records import Annotations, Dataset, LabelledImage
from faceyolo.data.sampler import Sampler
from faceyolo.data.sources import pictures_under
from faceyolo.errors import InputError
from faceyolo.images import image_size

log = logging.getLogger(__name__)

SMALLEST_CROP = 0.5  # of the short side


def load_classes(folder: Path) -> Dataset:
    """From `<class>/` folders, either directly in `folder` or under its `train/` and `val/`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; expected one that holds a folder of pictures for each class")
    splits = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    train = _pictures_by_class(splits.get("train", folder))
    if len(train) < 2:
        raise InputError(f"{splits.get('train', folder)} needs a folder of pictures for each of two or more classes")
    held_out = [splits[name] for name in ("val", "valid", "validation") if name in splits and "train" in splits]
    val = _pictures_by_class(held_out[0]) if held_out else {}
    if strangers := sorted(val.keys() - train.keys()):
        raise InputError(f"{held_out[0]} has the class {strangers[0]!r}, which has no training pictures")
    names = list(train)
    dataset = Dataset(_labelled(train, names), _labelled(val, names), names, 0, None, None)
    if not dataset.train:
        raise InputError(f"none of the training pictures in {folder} can be read")
    return dataset


def _pictures_by_class(folder: Path) -> dict[str, list[Path]]:
    # Archives made on a Mac bring a __MACOSX folder, which holds only hidden files and so drops out here.
    folders = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
    return {path.name: pictures for path in folders if (pictures := pictures_under(path))}


def _labelled(pictures: dict[str, list[Path]], names: list[str]) -> list[LabelledImage]:
    images = []
    for label, name in enumerate(names):
        whole = Annotations.blank(1, landmarks=0)
        whole.boxes[:], whole.labels[:] = (0, 0, 1, 1), label
        for path in pictures.get(name, []):
            try:
                images.append(LabelledImage(path, *image_size(path), whole))
            except InputError as error:
                log.warning(f"Left out: {error}")
    return images


class ClassSampler(Sampler):
    """Random square crops, of half the recipe's `img_size` until the step `doubles_at`."""

    doubles_at = 0

    def prepare(self) -> None:
        self.steps_per_epoch = math.ceil(len(self.images) / self.batch_size)

    def side(self, step: int) -> int:
        return self.recipe.img_size // (2 if step < self.doubles_at else 1)

    def compose(self, step: int, rng: np.random.Generator) -> tuple[np.ndarray, list[Annotations]]:
        epoch, position = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.images))
        chosen = order.take(np.arange(self.batch_size) + position * self.batch_size, mode="wrap")
        sources, crops = [self.source(index) for index in chosen], []
        for source in sources:
            crop = _square(source.pixels, rng.uniform(SMALLEST_CROP, 1), rng.random(2), self.side(step))
            recolour_to_rgb(crop, self.recipe, rng)
            crops.append(crop[:, ::-1] if rng.random() < self.recipe.fliplr else crop)
        return np.stack(crops), [source.faces for source in sources]


class CenterSampler(ClassSampler):
    """Each picture's central square, once and in order, at the recipe's `img_size`."""

    def compose(self, step: int, rng: np.random.Generator) -> tuple[np.ndarray, list[Annotations]]:
        chosen = range(len(self.images))[step * self.batch_size : (step + 1) * self.batch_size]
        sources = [self.source(index) for index in chosen]
        crops = [_square(source.pixels, 1, np.full(2, 0.5), self.recipe.img_size)[..., ::-1] for source in sources]
        return np.stack(crops), [source.faces for source in sources]


def _square(pixels: np.ndarray, share: float, place: np.ndarray, side: int) -> np.ndarray:
    """A square of `share` of the short side, at `place` from 0 to 1 along each axis, resized to `side`."""
    length = math.ceil(share * min(pixels.shape[:2]))
    top, left = (place * (np.array(pixels.shape[:2]) - length)).round().astype(int)
    method = cv2.INTER_AREA if length > side else cv2.INTER_LINEAR
    return cv2.resize(pixels[top : top + length, left : left + length], (side, side), interpolation=method)
