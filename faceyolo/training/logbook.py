"""What a run's folder holds besides weights: settings, a table, curves and pictures of batches."""

import csv
import math
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import yaml
from matplotlib.ticker import MaxNLocator

from faceyolo.config.reading import Schema
from faceyolo.data.sampler import Batch
from faceyolo.drawing import contact_sheet, draw_faces
from faceyolo.files import replacing
from faceyolo.images import write_image
from faceyolo.plotting import chart

Row = dict[str, float]


class Panel(NamedTuple):
    title: str
    columns: str | tuple[str, ...]  # how their names start
    least_top: float = 0.0  # of the axis, so that a figure near zero looks it
    factor: float = 1.0


PANELS = (
    Panel("Loss", "loss/"),
    Panel("Positives per face", "positives/"),
    Panel("Faces without a positive, %", "unmatched/", least_top=1, factor=100),
    Panel("Validation", ("val/P", "val/R", "val/mAP"), least_top=1),
    Panel("WIDER FACE AP", ("val/easy", "val/medium", "val/hard"), least_top=1),
    Panel("Landmark error, % of face size", "val/landmark"),
)


def write_settings(path: Path, settings: Schema) -> None:
    text = yaml.safe_dump(
        settings.model_dump(mode="json"), sort_keys=False, default_flow_style=None, allow_unicode=True
    )
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_table(folder: Path, history: list[Row]) -> None:
    """Written whole from the checkpoint's rows, so that a resumed run neither repeats nor misses one."""
    with replacing(folder / "results.csv") as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _columns(history))
        writer.writeheader()
        writer.writerows({name: round(value, 7) for name, value in row.items()} for row in history)


def _columns(history: list[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in history for name in row))


def draw_curves(folder: Path, history: list[Row]) -> None:
    named = {panel: [name for name in _columns(history) if name.startswith(panel.columns)] for panel in PANELS}
    panels = {panel: names for panel, names in named.items() if names}
    across = 2 if len(panels) in (2, 4) else 3
    with chart(folder / "results.png", math.ceil(len(panels) / across), across, panel=(4.2, 3.6)) as (_, axes):
        for axis, (panel, names) in zip(axes, panels.items(), strict=False):
            for name in names:
                epochs, values = np.array([(row["epoch"], row[name]) for row in history if name in row]).T
                marker = "." if len(epochs) < 30 else ""
                axis.plot(epochs, panel.factor * values, marker=marker, label=name.split("/", 1)[1], clip_on=False)
            axis.set(title=panel.title, xlabel="Epoch", xlim=(0, 1.03 * history[-1]["epoch"]))
            axis.set_ylim(0, max(1.05 * axis.dataLim.ymax, panel.least_top) or 1)
            axis.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
            if len(names) > 1:
                count = 4 if len(names) == 4 else 3
                axis.legend(
                    loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=count, columnspacing=1, handlelength=1
                )
        for axis in axes[len(panels) :]:
            axis.remove()


def log_to_tensorboard(folder: Path, row: Row) -> None:
    if find_spec("tensorboard"):
        from torch.utils.tensorboard import SummaryWriter

        with SummaryWriter(folder) as writer:
            for name, value in row.items():
                writer.add_scalar(name, value, row["step"])


def draw_batch(path: Path, batch: Batch, names: list[str]) -> None:
    """The first pictures as the network sees them, with their labels."""
    targets, pictures = batch.targets, []
    for index, image in enumerate(batch.images[:16]):
        parts = targets.boxes, targets.landmarks, targets.visible, targets.labels
        boxes, landmarks, visible, labels = (part[targets.images == index].numpy() for part in parts)
        pixels = cv2.cvtColor(image.numpy(), cv2.COLOR_RGB2BGR)
        pictures.append(draw_faces(pixels, boxes, None, landmarks, visible, labels, names))
    write_image(path, contact_sheet(pictures, cell=640))
