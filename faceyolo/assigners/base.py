"""The interface of an assigner."""

from faceyolo.config.rules import Rule
from faceyolo.structures import HeadTraits, Matches, Predictions, Targets


class Assigner(Rule):
    def __call__(self, predictions: Predictions, targets: Targets) -> Matches:
        """Runs without gradients. It must cope with no faces, and never build batch × faces × priors."""
        raise NotImplementedError

    def objection(self, head: HeadTraits) -> str | None:
        """Why this rule cannot train that head, if it cannot."""
        return None if head.levels else "it chooses cells of a grid, and the head has none"
