"""Choosing WIDER FACE validation photos, for the benchmark and the robustness checks."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from faceyolo.errors import InputError
from faceyolo.faces import Faces

Item = TypeVar("Item")
Detect = Callable[[np.ndarray], Faces]


def validation_photos(wider: Path) -> dict[str, Path]:
    """The photos at hand, by `event/stem`, in order of name."""
    for split in ("WIDER_val", "val"):
        if paths := sorted((wider / split).glob("images/*/[!.]*.jpg")):
            return {f"{path.parent.name}/{path.stem}": path for path in paths}
    raise InputError(f"no photos in {wider / 'WIDER_val' / 'images'}; name the WIDER FACE folder with --data")


def evenly_spaced(items: Sequence[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
