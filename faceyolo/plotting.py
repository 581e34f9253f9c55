"""One look for every chart. No pyplot: nothing here opens a window or changes the caller's matplotlib settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

from faceyolo.files import replacing

SOFTWARE = "faceyolo"

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.6,
    "font.size": 9.5,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "savefig.dpi": 160,
    "text.parse_math": False,  # a `$` in a run's or a class's name is just a character
    "text.usetex": False,
}


@contextmanager
def chart(
    path: Path, rows: int = 1, columns: int = 1, panel: tuple[float, float] = (4.8, 3.6)
) -> Iterator[tuple[Figure, list[Axes]]]:
    """Yield a figure and its axes, row by row, each `panel` inches wide and high; then save it as a PNG at `path`.

    Logarithmic axes need a plain tick formatter, such as `"{x:g}"`, because mathtext is off.
    """
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(columns * panel[0], rows * panel[1]), layout="constrained")
        yield figure, list(figure.subplots(rows, columns, squeeze=False).flat)
        with replacing(path) as temporary:
            figure.savefig(temporary, metadata={"Software": SOFTWARE})


def is_our_chart(path: Path) -> bool:
    """Whether `chart` wrote this file, so that it may be replaced unasked."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return picture.info.get("Software") == SOFTWARE
    except OSError:
        return False
