"""WIDER FACE prediction files: `<event>/<stem>.txt` holds the stem, a count, and rows of x y w h score."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faceyolo.errors import InputError
from faceyolo.files import read_text

if TYPE_CHECKING:  # Scoring files should not wait for OpenCV to load.
    from faceyolo.faces import Faces

MAX_FILE_BYTES = 16 * 2**20  # some 400,000 rows
MAX_VALUE = 1e9


def prediction_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.txt"


def named_rows(found: Iterable[tuple[Path, "Faces"]]) -> dict[str, np.ndarray]:
    """Pictures' faces as `score_widerface` takes them, without a trip through files."""
    return {f"{path.parent.name}/{path.stem}": prediction_rows(faces) for path, faces in found}


def prediction_rows(faces: "Faces") -> np.ndarray:
    """[N, 5] x y w h score, best first."""
    rows = np.column_stack([faces.boxes, faces.scores]).astype(float)
    rows[:, 2:4] -= rows[:, :2]
    return rows[np.argsort(-rows[:, 4], kind="stable")]


def write_prediction(folder: Path, name: str, rows: np.ndarray) -> None:
    """Write the file of the image `event/stem`, also when it has no rows."""
    path = prediction_path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = ("%.3f %.3f %.3f %.3f %.6f\n" * len(rows)) % tuple(rows.ravel().tolist())
    path.write_text(f"{path.stem}\n{len(rows)}\n{table}", encoding="utf-8", newline="\n")


def read_predictions(folder: Path, names: Sequence[str], partial: bool = False) -> dict[str, np.ndarray]:
    """The rows of each named image. Other files are passed over, and with `partial` so are missing ones."""
    if not folder.is_dir():
        raise InputError(f"there is no prediction folder at {folder}; test_widerface.py writes one")
    detections, missing = {}, []
    for name in names:
        path = prediction_path(folder, name)
        try:
            detections[name] = read_prediction(path)
        except FileNotFoundError:
            missing.append(path)
    if missing and not detections:
        raise InputError(f"{folder} holds no WIDER FACE validation predictions; expected files such as {missing[0]}")
    if missing and not partial:
        listed = ", ".join(map(str, missing[:3])) + (", ..." if len(missing) > 3 else "")
        raise InputError(
            f"{len(missing):,} of {len(names):,} prediction files missing: {listed}. "
            "An image without detections needs a file too; --partial scores only the images that have one"
        )
    return detections


def read_prediction(path: Path) -> np.ndarray:
    """One file's [N, 5] rows, in the file's order."""
    numbered = enumerate(read_text(path, MAX_FILE_BYTES).split("\n"), start=1)
    lines = [(number, text) for number, line in numbered if (text := line.strip()) and text[0] != "#"]
    if len(lines) < 2:
        raise InputError(f"{path} is empty or cut short: it should start with the image's name and a count")
    (name_line, name), (count_line, count), *table = lines
    # Other tools write `event/stem.jpg` or a whole path here.
    if path.stem not in name:
        raise InputError(f"{path}, line {name_line}: expected the image's name, {path.stem}, not {name[:80]!r}")
    if not _is_number(count) or float(count) != len(table):
        raise InputError(
            f"{path}, line {count_line}: the count is {count[:80]!r} but {len(table)} row(s) follow; "
            "the file may be cut short or edited"
        )
    return _parse_rows(path, table) if table else np.zeros((0, 5))


def _parse_rows(path: Path, table: list[tuple[int, str]]) -> np.ndarray:
    with suppress(ValueError):
        rows = np.loadtxt([text for _, text in table], ndmin=2, comments=None)
        if rows.shape[1] == 5 and np.abs(rows).max() <= MAX_VALUE:
            return rows
    for number, text in table:
        words = text.split()
        if len(words) != 5 or not all(map(_is_number, words)):
            raise InputError(
                f"{path}, line {number}: expected x y w h score as five finite numbers, with spaces between them "
                f"and decimal points, not {text[:80]!r}"
            )
    return np.array([text.split() for _, text in table], float)


def _is_number(word: str) -> bool:
    try:
        return abs(float(word)) <= MAX_VALUE
    except ValueError:
        return False
