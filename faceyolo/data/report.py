"""What was repaired or left out while a data set was read."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple


class Finding(NamedTuple):
    kind: str  # reads well after a count: "duplicate rows merged"
    place: str | Path  # "file:line", or a picture
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.place}: {self.detail}" if self.detail else str(self.place)


def summarise(findings: list[Finding]) -> list[str]:
    """A line for each kind of finding, with its count and first example."""
    first = {finding.kind: finding for finding in reversed(findings)}
    counts = Counter(finding.kind for finding in findings)
    return [f"{kind}: {count:,} (first: {first[kind]})" for kind, count in counts.items()]
