"""The interface of a loss term."""

from pydantic import NonNegativeFloat
from torch import Tensor

from faceyolo.config.rules import Rule
from faceyolo.losses.averages import Average
from faceyolo.losses.targets import TargetRows
from faceyolo.structures import HeadTraits


class Term(Rule):
    gain: NonNegativeFloat = 1.0

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        """A scalar, before the gain. It must cope with no rows."""
        raise NotImplementedError

    def objection(self, head: HeadTraits) -> str | None:
        """Why this term cannot train that head, if it cannot."""
        return None
