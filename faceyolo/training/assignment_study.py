"""What assigners choose in one labelled picture, as a table and a drawing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from torch import Tensor

from faceyolo.assigners.base import Assigner
from faceyolo.boxes import from_center
from faceyolo.config.model import Objective
from faceyolo.config.reading import parse_yaml, validate
from faceyolo.data.records import Dataset, LabelledImage
from faceyolo.data.sampler import collate
from faceyolo.errors import InputError
from faceyolo.geometry import Letterbox
from faceyolo.images import read_image
from faceyolo.inference.torch_backend import network_input
from faceyolo.models.network import Network
from faceyolo.plotting import COLORS, chart
from faceyolo.structures import Level, Matches, Predictions, Targets

FACE_COLORS = np.array(COLORS[:6])
PIXELS_PER_INCH = 150


@dataclass(frozen=True)
class Scene:
    canvas: np.ndarray  # BGR, as the network saw it
    targets: Targets
    predictions: Predictions

    @classmethod
    @torch.no_grad()
    def of(cls, image: LabelledImage, network: Network, img_size: int) -> Self:
        if image.faces.labels.max(initial=0) >= network.config.nc:
            raise InputError(f"{image.path} has classes beyond the model's {network.config.nc}")
        size, fixed = (image.width, image.height), network.config.input_size
        letterbox = Letterbox.into(size, (fixed, fixed)) if fixed else Letterbox.fit(size, img_size, network.stride)
        canvas = letterbox.apply(read_image(image.path))
        targets = collate([replace(image.faces, boxes=letterbox.to_canvas(image.faces.boxes))])
        return cls(canvas, targets, network.eval()(network_input(torch.from_numpy(canvas)[None])))


def choose_assigners(texts: list[str], network: Network) -> dict[str, Assigner]:
    """By title, the assigners that `texts` name or describe, or else the model's own."""
    config, head = network.config, network.head.traits
    if not head.levels:
        raise InputError(f"a {head.name} head has no grid of priors to draw")
    choices = {
        text: validate(Objective, {"assigner": parse_yaml(text, "--assigners")}, f"--assigners {text}").assigner
        for text in texts
    }
    choices = choices or {own.assigner.type: own.assigner for own in config.objectives}
    assigners = {title: Assigner.create(choice) for title, choice in choices.items()}
    for assigner in assigners.values():
        if objection := assigner.objection(head):
            raise InputError(f"{assigner.name} cannot train a {head.name} head: {objection}")
    return assigners


def find_image(dataset: Dataset, name: str) -> LabelledImage:
    """The image whose path ends in `name`, with or without its suffix; without a name, the first with a face."""
    images, ending = dataset.train + dataset.val, "/" + name.replace("\\", "/").removeprefix("./").lstrip("/")
    if not name:
        return next((image for image in images if not image.faces.ignored.all()), images[0])
    found = {
        image.path: image
        for image in images
        if any(path.as_posix().endswith(ending) for path in (image.path, image.path.with_suffix("")))
    }
    if not found:
        raise InputError(f"no labelled image is named {name}; the first is {images[0].path}")
    if len(found) > 1:
        raise InputError(f"{len(found):,} images are named {name}; give more of the path, as in {next(iter(found))}")
    return found.popitem()[1]


def summary(scene: Scene, matches: dict[str, Matches]) -> Iterator[str]:
    levels = scene.predictions.priors.levels
    for title, pairs in matches.items():
        counts = ", ".join(f"{int(_on(level, pairs).sum())} at stride {level.stride}" for level in levels)
        yield f"{title}: positives {counts}; {len(scene.targets) - len(pairs.faces.unique())} faces without one"


def draw(path: Path, scene: Scene, matches: dict[str, Matches]) -> None:
    """A row an assigner and a column for each level in use. Each face has a colour, which its positive cells share."""
    every, (height, width) = scene.predictions.priors.levels, scene.canvas.shape[:2]
    levels = [level for level in every if any(_on(level, pairs).any() for pairs in matches.values())] or [every[0]]
    panel = max(width / PIXELS_PER_INCH, 1.8)
    faded = (150 + 0.4 * scene.canvas.mean(-1)).astype(np.uint8)
    with chart(path, len(matches), len(levels), (panel + 0.1, panel * height / width + 0.3)) as (_, axes):
        panels = [(title, pairs, level) for title, pairs in matches.items() for level in levels]
        for axis, (title, pairs, level) in zip(axes, panels, strict=True):
            axis.imshow(faded, "gray", vmin=0, vmax=255, extent=(0, width, height, 0))
            _draw_level(axis, scene, pairs, level)
            axis.set(xticks=[], yticks=[], xlim=(0, width), ylim=(height, 0), frame_on=False)
            axis.set_title(f"Stride {level.stride}: {int(_on(level, pairs).sum())} positive", size=9.5)
            if level is levels[0]:
                axis.set_ylabel(title.replace(", ", ",\n"), weight="bold")


def _draw_level(axis: Axes, scene: Scene, pairs: Matches, level: Level) -> None:
    colors, here = FACE_COLORS[np.arange(len(scene.targets)) % len(FACE_COLORS)], _on(level, pairs)
    priors, faces = pairs.priors[here], pairs.faces[here]
    # A cell's anchors are strips side by side, smallest first.
    anchors = (priors - level.start) // (level.rows * level.columns)
    size = torch.tensor([level.stride / level.anchors, level.stride])
    centers = scene.predictions.priors.centers[priors]
    centers[:, 0] += (anchors - (level.anchors - 1) / 2) * size[0]
    cells = _outlines(from_center(centers, 0.88 * size))
    axis.add_collection(PolyCollection(cells, facecolors=colors[faces.numpy()].tolist(), linewidths=0, alpha=0.8))
    boxes = _outlines(scene.targets.boxes)
    axis.add_collection(PolyCollection(boxes, facecolors="none", edgecolors=colors.tolist(), linewidths=0.7))


def _on(level: Level, pairs: Matches) -> Tensor:
    return (pairs.priors >= level.start) & (pairs.priors < level.span.stop)


def _outlines(boxes: Tensor) -> list[np.ndarray]:
    return list(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].view(-1, 4, 2).numpy())
