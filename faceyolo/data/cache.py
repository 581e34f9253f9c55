"""Training pictures, decoded once where memory allows."""

import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import cv2
import numpy as np
import torch

from faceyolo.data.records import LabelledImage
from faceyolo.errors import InputError
from faceyolo.images import read_image

# Forked workers share the cache without /dev/shm, which containers keep small. Only Linux forks safely.
WORKER_START = "fork" if sys.platform == "linux" else "spawn"


class Pictures:
    """The pixels of labelled images, reduced to at most `long_side`.

    As many as fit in `budget` bytes are kept, on first use, in memory that loader workers share. A picture's pixels are
    the same whether it is kept or not, so the budget changes only the speed of a run.
    """

    def __init__(self, images: list[LabelledImage], long_side: int, budget: int = 0) -> None:
        self.images = images
        sizes = np.array([(image.width, image.height) for image in images])
        scales = np.minimum(long_side / sizes.max(1, keepdims=True), 1)
        self.sizes = np.maximum((sizes * scales).round(), 1).astype(np.int64)
        self.ends = np.cumsum(self.sizes.prod(1) * 3)
        self.kept = int(np.searchsorted(self.ends, budget, side="right"))
        self._pixels = _shared_bytes(int(self.ends[self.kept - 1]) if self.kept else 0)
        self._ready = _shared_bytes(self.kept)

    def __getitem__(self, index: int) -> np.ndarray:
        if index >= self.kept:
            return self._read(index)
        (width, height), end = self.sizes[index], self.ends[index]
        slot = self._pixels.numpy()[end - width * height * 3 : end].reshape(height, width, 3)
        ready = self._ready.numpy()
        # Two workers may fill one slot at once; they write the same bytes.
        if not ready[index]:
            slot[:] = self._read(index)
            ready[index] = 1
        return slot

    def fill(self, stop: Event | None = None) -> None:
        """Decode now, on all cores, what would be decoded on first use. Gives up once `stop` is set."""

        def touch(index: int) -> None:
            with suppress(InputError):  # the batch that draws it reports it
                if not (stop and stop.is_set()):
                    self[index]

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(touch, range(self.kept)))

    def _read(self, index: int) -> np.ndarray:
        picture, size = read_image(self.images[index].path), tuple(self.sizes[index].tolist())
        if picture.shape[1::-1] == size:
            return picture
        aliases = picture.shape[1] > 2 * size[0]
        return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if aliases else cv2.INTER_LINEAR)


def _shared_bytes(count: int) -> torch.Tensor:
    """Zeros that loader workers share. Where those are forked, the zeros take memory only once written."""
    zeros = torch.frombuffer(mmap.mmap(-1, max(count, 1)), dtype=torch.uint8)
    # torch would otherwise copy the cache as it spawns a worker, when a filled one would take twice its budget.
    return zeros if WORKER_START == "fork" else zeros.share_memory_()
