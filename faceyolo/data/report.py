"""What was repaired or left out while a data set was read."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

UNREADABLE = "missing or unreadable pictures left out"
RESHAPED = "pictures turned or cropped since labelling, left out"


class Finding(NamedTuple):
    kind: str  # reads well before a count: "duplicate rows merged"
    place: str | Path  # "file:line", or a picture
    detail: str = ""

    def __str__(self) -> str:
        text = f"{self.place}: {self.detail}" if self.detail else str(self.place)
        return text.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8


def summarise(findings: list[Finding]) -> list[str]:
    """A line for each kind of finding, with its count and first example."""
    return [f"{kind}: {len(cases):,} (first: {cases[0]})" for kind, cases in _by_kind(findings).items()]


def itemise(findings: list[Finding], limit: int | None = None) -> list[str]:
    """A paragraph for each kind of finding, with at most `limit` of its cases."""
    lines = []
    for kind, cases in _by_kind(findings).items():
        lines += ["", f"{kind}: {len(cases):,}", *(f"  {case}" for case in cases[:limit])]
        if limit and len(cases) > limit:
            lines.append(f"  and {len(cases) - limit:,} more")
    return lines or ["", "Nothing was repaired or left out."]


def pictures_were_left_out(findings: list[Finding]) -> bool:
    return any(finding.kind in (UNREADABLE, RESHAPED) for finding in findings)


def _by_kind(findings: list[Finding]) -> dict[str, list[Finding]]:
    kinds = defaultdict(list)
    for finding in dict.fromkeys(findings):
        kinds[finding.kind].append(finding)
    return kinds
