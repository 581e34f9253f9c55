"""Measure the training samplers on one core, in processor time.

The uncached mosaic loader is also given in `cv2.imread` calls on the same pictures, a figure that carries from machine
to machine: one of yolov5-face's samples costs 3.7.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from faceyolo.cli.parser import Parser, within
from faceyolo.config.model import load_model_config
from faceyolo.config.recipe import load_recipe
from faceyolo.data.crops import CropSampler
from faceyolo.data.dataset import load_dataset
from faceyolo.data.mosaic import MosaicSampler
from faceyolo.data.records import LabelledImage
from faceyolo.errors import InputError
from faceyolo.training import machine

STRIDE = 32
CROP_STEPS = 240


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("--data", default="data/widerface.yaml", help="a data YAML or a WIDER FACE folder")
    parser.add_argument("--images", type=within(int, 1), default=320, help="how many to draw (default: 320)")
    args = parser.parse_args()
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    machine.tune(torch.device("cpu"))  # as train.py does
    dataset = load_dataset(args.data)
    images = [dataset.train[index] for index in np.random.default_rng(0).permutation(len(dataset.train))[: args.images]]
    if all(image.faces.ignored.all() for image in images):
        raise InputError(f"the pictures drawn from {args.data} have no labelled training faces")
    config = load_model_config("yolov5s").updated(landmarks=dataset.landmarks, flip_idx=dataset.flip_idx)
    measure_mosaics(images, config.flip_order)
    measure_crops(images, config.flip_order)


def measure_mosaics(images: list[LabelledImage], flip_order: list[int] | None) -> None:
    """One epoch, taking turns with plain reading so that both meet the same machine."""
    recipe = load_recipe("hyp.scratch")
    sampler = MosaicSampler(images, recipe, stride=STRIDE, flip_order=flip_order)
    for image in images:
        image.path.read_bytes()  # so that neither side pays for the disk
    loading = reading = 0.0
    for step in range(sampler.steps_per_epoch):
        loading += seconds(sampler.__getitem__, step)
        reading += sum(seconds(cv2.imread, str(image.path)) for image in images[step :: sampler.steps_per_epoch])
    sample, read = loading / (sampler.steps_per_epoch * recipe.batch_size), reading / len(images)
    print(
        f"Mosaic sampler, uncached, {recipe.img_size} px: {1 / sample:.0f} images/s, "
        f"each as long as {sample / read:.2f} cv2.imread calls of {1000 * read:.1f} ms"
    )


def measure_crops(images: list[LabelledImage], flip_order: list[int] | None) -> None:
    """Ordinary steps only: a step of close-ups holds fewer and larger crops."""
    recipe = load_recipe("hyp.fast").model_copy(update={"closeup_every": 0})
    sampler = CropSampler(images, recipe, stride=STRIDE, flip_order=flip_order, cache_bytes=sys.maxsize)
    sampler.pictures.fill()
    sheets = CROP_STEPS * recipe.batch_size / sum(seconds(sampler.__getitem__, step) for step in range(CROP_STEPS))
    crops = sheets * np.square(recipe.sheet_grids).mean()
    print(f"Crop sampler, cached: {crops:,.0f} crops/s, on {sheets:.0f} sheets/s of {recipe.sheet_size} px")


def seconds(work: Callable[[Any], object], argument: object) -> float:
    start = time.process_time()
    work(argument)
    return time.process_time() - start


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from None
