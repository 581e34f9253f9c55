"""The interface of a loss term."""

from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from faceyolo.config.rules import Rule
from faceyolo.losses.averages import Average
from faceyolo.losses.targets import TargetRows
from faceyolo.structures import HeadTraits


class Term(Rule):
    reads_landmarks: ClassVar[bool] = False
    gain: NonNegativeFloat = 1.0

    def __call__(self, rows: TargetRows, average: Average) -> Tensor:
        """A scalar, before the gain. It must cope with no rows."""
        raise NotImplementedError

    def objection(self, head: HeadTraits) -> str | None:
        """Why this term cannot train that head, if it cannot."""
        return None


class ObjectnessTerm(Term):
    """A loss on every prior's objectness."""

    def objection(self, head: HeadTraits) -> str | None:
        return None if head.quality == "objectness" else "the head has no objectness output"


class MatchedClassTerm(Term):
    """A loss on the class outputs of matched priors only."""

    def objection(self, head: HeadTraits) -> str | None:
        if head.quality in ("confidence", "objectness"):
            return None
        return "it never teaches background, and the head has no objectness output to learn that"


class DenseClassTerm(Term):
    """A loss on every prior's class outputs, which are then the score."""

    def objection(self, head: HeadTraits) -> str | None:
        if head.quality in ("confidence", "objectness"):
            return "its score is objectness, which this term does not train"
        return None
