"""How well k anchors can cover a set of faces, for each k: the trade-off by which YOLOv2 chose five."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from faceyolo.plotting import COLORS, chart
from faceyolo.training.anchors import fit_anchors, shape_iou

STUDIED_COUNTS = range(1, 16)
PLOTTED_FACES = 5000


class Fit(NamedTuple):
    anchors: np.ndarray  # [k, 2] by area
    mean_iou: float  # of each face with its best anchor


def study_anchors(sizes: np.ndarray, wanted: int) -> dict[int, Fit]:
    fitted = {count: fit_anchors(sizes, count) for count in sorted({*STUDIED_COUNTS, wanted})}
    return {count: Fit(anchors, float(shape_iou(sizes, anchors).max(1).mean())) for count, anchors in fitted.items()}


def plot_fits(path: Path, sizes: np.ndarray, fits: dict[int, Fit], chosen: int) -> None:
    with chart(path, columns=2) as (_, (curve, shapes)):
        curve.plot(list(fits), [fit.mean_iou for fit in fits.values()], marker=".")
        curve.plot(chosen, fits[chosen].mean_iou, "o", color=COLORS[3])
        curve.set(title="Mean IoU of a face with its best anchor", xlabel="Anchors, k", ylim=(0, 1.02))
        curve.xaxis.set_major_locator(MaxNLocator(integer=True))

        shapes.plot(*sizes[:: len(sizes) // PLOTTED_FACES + 1].T, ".", markersize=2, alpha=0.4)
        shapes.plot(*fits[chosen].anchors.T, "o", color=COLORS[3])
        shapes.set(title=f"Faces and the {chosen} anchors", xlabel="Width, px", ylabel="Height, px")
        shapes.set(xscale="log", yscale="log")
        for axis in (shapes.xaxis, shapes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
