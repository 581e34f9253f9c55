"""What a run's folder holds besides weights: settings, a table, curves and pictures of batches."""

import csv
from importlib.util import find_spec
from pathlib import Path

import cv2
import yaml
from matplotlib.ticker import MaxNLocator

from faceyolo.config.reading import Schema
from faceyolo.data.sampler import Batch
from faceyolo.drawing import contact_sheet, draw_faces
from faceyolo.files import replacing
from faceyolo.images import write_image
from faceyolo.plotting import chart

Row = dict[str, float]
PANELS: dict[str | tuple[str, ...], str] = {
    "loss/": "Loss",
    "positives/": "Positives per face",
    "unmatched/": "Share of faces without a positive",
    ("val/P", "val/R", "val/mAP"): "Validation",
    ("val/easy", "val/medium", "val/hard"): "WIDER FACE AP",
    "val/landmark": "Landmark error, % of face size",
}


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
    columns = _columns(history)
    panels = {title: [name for name in columns if name.startswith(start)] for start, title in PANELS.items()}
    panels = {title: names for title, names in panels.items() if names}
    with chart(folder / "results.png", rows=2, columns=3, panel=(4.2, 3.6)) as (_, axes):
        for axis, (title, names) in zip(axes, panels.items(), strict=False):
            for name in names:
                points = [(row["epoch"], row[name]) for row in history if name in row]
                axis.plot(
                    *zip(*points, strict=True), marker="." if len(points) < 30 else "", label=name.split("/", 1)[1]
                )
            axis.set(title=title, xlabel="Epoch", xlim=(0, 1.03 * history[-1]["epoch"]))
            axis.set_ylim(0, 1.03 * axis.get_ylim()[1])
            axis.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
            if len(names) > 1:
                axis.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, columnspacing=1, handlelength=1.2)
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
