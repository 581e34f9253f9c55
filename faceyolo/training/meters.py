"""Running figures of an epoch, summed on the device so that a step never waits to read them."""

import torch
from torch import Tensor

from faceyolo.boxes import area
from faceyolo.losses.criterion import Losses
from faceyolo.structures import Targets

SIZE_LIMITS = (16, 32, 96)
SIZE_NAMES = ("under 16 px", "16 to 32 px", "32 to 96 px", "over 96 px")


class EpochMeter:
    def __init__(self, device: torch.device) -> None:
        self.steps = 0
        self.term_names: list[str] = []
        self._term_sums: Tensor = torch.zeros((), device=device)
        self._size_limits = torch.tensor(SIZE_LIMITS, device=device)
        self._by_size = torch.zeros(len(SIZE_NAMES), 3, dtype=torch.int64, device=device)  # faces, positives, unmatched

    def add(self, losses: Losses, targets: Targets) -> None:
        self.steps += 1
        self.term_names = list(losses.terms)
        self._term_sums = self._term_sums + torch.stack(list(losses.terms.values()))
        faces = losses.matches.faces
        positives = torch.zeros_like(targets.labels).index_add_(0, faces, torch.ones_like(faces))
        size_classes = torch.bucketize(area(targets.sizes).sqrt(), self._size_limits, right=True)
        self._by_size.index_add_(
            0, size_classes, torch.stack([torch.ones_like(positives), positives, positives == 0], 1)
        )

    def losses(self) -> dict[str, float]:
        """The mean of each term so far, and their total."""
        if not self.steps:
            return {}
        means = (self._term_sums / self.steps).tolist()
        return dict(zip(self.term_names, means, strict=True)) | {"total": sum(means)}

    def assignment(self) -> dict[str, float]:
        """Positives per face and the share of faces left without one, over all and by face size."""
        counts = {"all": self._by_size.sum(0).tolist()} | dict(zip(SIZE_NAMES, self._by_size.tolist(), strict=True))
        seen = {name: row for name, row in counts.items() if row[0]}
        per_face = {f"positives/{name}": positives / faces for name, (faces, positives, _) in seen.items()}
        return per_face | {f"unmatched/{name}": unmatched / faces for name, (faces, _, unmatched) in seen.items()}
