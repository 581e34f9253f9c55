"""Running figures of an epoch, summed on the device so that a step never waits to read them."""

import torch
from torch import Tensor

from faceyolo.boxes import area
from faceyolo.losses.criterion import Losses
from faceyolo.structures import Targets

SIZE_LIMITS = (16, 32, 96)
SIZE_NAMES = ("under 16 px", "16 to 32 px", "32 to 96 px", "over 96 px")
COUNTS = ("faces", "positives", "unmatched")

Sums = dict[str, float]  # those of several ranks, or of several stretches of a run, add up name by name


class EpochMeter:
    def __init__(self, device: torch.device) -> None:
        self._batches = 0
        self._term_names: list[str] = []
        self._term_sums: Tensor = torch.zeros(1, dtype=torch.float64, device=device)
        self._size_limits = torch.tensor(SIZE_LIMITS, device=device)
        self._by_size = torch.zeros(len(SIZE_NAMES), len(COUNTS), dtype=torch.int64, device=device)

    def add(self, losses: Losses, targets: Targets) -> None:
        self._batches += 1
        self._term_names = list(losses.terms)
        self._term_sums = self._term_sums + torch.stack(list(losses.terms.values()))
        faces = losses.matches.faces
        positives = torch.zeros_like(targets.labels).index_add_(0, faces, torch.ones_like(faces))
        size_classes = torch.bucketize(area(targets.sizes).sqrt(), self._size_limits, right=True)
        self._by_size.index_add_(
            0, size_classes, torch.stack([torch.ones_like(positives), positives, positives == 0], 1)
        )

    def take(self) -> Sums:
        """What was added since the last call."""
        if not self._batches:
            return {}
        sums: Sums = {"batches": self._batches}
        sums |= {f"loss/{name}": value for name, value in zip(self._term_names, self._term_sums.tolist(), strict=True)}
        rows = self._by_size.tolist()
        for size, row in zip(("all", *SIZE_NAMES), (map(sum, zip(*rows, strict=True)), *rows), strict=True):
            sums |= {f"{count}/{size}": value for count, value in zip(COUNTS, row, strict=True)}
        self._batches = 0
        self._term_sums.zero_()
        self._by_size.zero_()
        return sums


def mean_losses(sums: Sums) -> dict[str, float]:
    """The mean of each term, and their total."""
    means = {name.removeprefix("loss/"): sums[name] / sums["batches"] for name in sums if name.startswith("loss/")}
    return means | {"total": sum(means.values())} if means else {}


def assignment_figures(sums: Sums) -> dict[str, float]:
    """Positives per face and the share of faces left without one, over all and by face size."""
    seen = [size for size in ("all", *SIZE_NAMES) if sums.get(f"faces/{size}")]
    return {f"{count}/{size}": sums[f"{count}/{size}"] / sums[f"faces/{size}"] for count in COUNTS[1:] for size in seen}
