"""What the benchmark and the robustness checks share: choosing WIDER FACE validation photos."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from faceyolo.errors import InputError
from faceyolo.faces import Faces
from faceyolo.inference.wider_files import find_images

Item = TypeVar("Item")
Detect = Callable[[np.ndarray], Faces]


def validation_photos(wider: Path) -> dict[str, Path]:
    """The photos at hand, by `event/stem`."""
    if not wider.is_dir():
        raise InputError(f"there is no folder {wider}; name the WIDER FACE folder with --data")
    return find_images(wider)


def evenly_spaced(items: Sequence[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
