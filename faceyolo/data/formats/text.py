"""Rows of numbers in text files: the part that YOLO labels and the WIDER lists share."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from faceyolo.errors import InputError
from faceyolo.files import read_text
from faceyolo.images import IMAGE_SUFFIXES

MAX_FILE_BYTES = 512 << 20
MAX_LINES = 5_000_000
MAX_LINE_LENGTH = 100_000
MAX_VALUE = 1e9

_SUFFIXES = tuple(IMAGE_SUFFIXES)


def is_picture_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def read_lines(path: Path) -> list[str]:
    """Every line without the blanks around it, so that line n is at index n - 1."""
    text = read_text(path, MAX_FILE_BYTES)
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path} has more than the limit of {MAX_LINES:,} lines")
    # Files that were joined with `cat` keep a byte-order mark at each seam.
    lines = [line.strip() for line in text.replace("\ufeff", "").split("\n")]
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        raise InputError(f"{path} has a line longer than the limit of {MAX_LINE_LENGTH:,} characters")
    return lines


def parse_rows(
    rows: list[str], widths: Collection[int], place: Callable[[int], str], expected: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each row width present: the indices [M] of those rows and their values [M, width]."""
    if not rows:
        return
    # Nearly always all rows are alike, and counting their columns would take as long as reading them.
    if len(rows[0].split()) in widths and (values := _numbers(rows)) is not None:
        yield np.arange(len(rows)), values
        return
    found = np.array([len(row.split()) for row in rows])
    for width in dict.fromkeys(found.tolist()):
        indices = np.flatnonzero(found == width)
        if width not in widths:
            row = rows[indices[0]]
            raise InputError(f"{place(indices[0])}: {_fault(row) or f'{width} numbers; expected {expected}'}")
        if (values := _numbers([rows[index] for index in indices])) is None:
            while len(indices) > 1:
                first, second = np.array_split(indices, 2)
                indices = first if _numbers([rows[index] for index in first]) is None else second
            raise InputError(f"{place(indices[0])}: {_fault(rows[indices[0]]) or 'not a row of numbers'}")
        yield indices, values


def _numbers(rows: list[str]) -> np.ndarray | None:
    try:
        values = np.loadtxt(rows, np.float32, comments=None, ndmin=2)
    except ValueError:
        return None
    return values if values.min() >= -MAX_VALUE and values.max() <= MAX_VALUE else None


def _fault(row: str) -> str | None:
    word = next((word for word in row.split() if _numbers([word]) is None), None)
    if word is None:
        return None
    advice = "; put spaces between numbers and write decimals with a point" if {",", ";"} & set(word) else ""
    return f"{word[:40]!r} is not a usable number{advice}"


def format_rows(values: np.ndarray, decimals: int) -> Iterator[str]:
    """A line for each row of [N, width] values, without trailing zeros."""
    template = " ".join(["%.10g"] * values.shape[1]) + "\n"
    return (template % tuple(row.tolist()) for row in values.astype(float).round(decimals))


def by_picture(lines: Iterator[str], owners: np.ndarray, pictures: int) -> list[str]:
    """The text of each picture, from a line for each of the sorted `owners`."""
    return ["".join(islice(lines, count)) for count in np.bincount(owners, minlength=pictures).tolist()]
