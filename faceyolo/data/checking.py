"""What someone should know about a data set before training on it."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from tqdm import tqdm

from faceyolo.data.records import Dataset, LabelledImage, all_faces
from faceyolo.data.report import UNREADABLE, Finding
from faceyolo.drawing import contact_sheet, draw_faces
from faceyolo.errors import InputError
from faceyolo.geometry import resize
from faceyolo.images import read_image

SIZE_EDGES = (8, 16, 32, 96, 256)
SAMPLES, SAMPLE_SIDE = 16, 480
CAPTION_LENGTH = 48


def describe(dataset: Dataset) -> list[str]:
    """A table of counts with a column for each split."""
    splits = {"train": dataset.train, "val": dataset.val}
    columns = {split: _counts(images, dataset) for split, images in splits.items() if images}
    titles = [title for title, _ in next(iter(columns.values()))]
    width = max(map(len, titles))
    lines = [" " * width + "".join(f"{split:>11}" for split in columns)]
    for row, title in enumerate(titles):
        lines.append(f"{title:<{width}}" + "".join(f"{column[row][1]:>11,}" for column in columns.values()))
    lines += ["", *(f"There are no {split} pictures." for split, images in splits.items() if not images)]
    if dataset.landmarks not in (0, 5) and dataset.flip_idx is None:
        lines.append(f"Set flip_idx in the data YAML: the mirror order of {dataset.landmarks} landmarks is not known.")
    lines.append(f"WIDER FACE ground truth: {dataset.ground_truth or 'none, so no easy, medium and hard AP'}")
    return lines


def _counts(images: list[LabelledImage], dataset: Dataset) -> list[tuple[str, int]]:
    faces, owners = all_faces(images)
    per_picture = np.bincount(owners, minlength=len(images)).tolist()
    sides = np.sqrt((faces.boxes[:, 2:] - faces.boxes[:, :2]).prod(1))
    by_size = np.bincount(np.digitize(sides, SIZE_EDGES), minlength=len(SIZE_EDGES) + 1).tolist()
    sizes = [f"under {SIZE_EDGES[0]}", *(f"{low} to {high}" for low, high in pairwise(SIZE_EDGES))]
    sizes.append(f"{SIZE_EDGES[-1]} and over")
    by_class = np.bincount(faces.labels, minlength=len(dataset.names)).tolist()
    rows = [
        ("pictures", len(images)),
        ("  without faces", per_picture.count(0)),
        ("  most faces in one", max(per_picture)),
        ("faces", len(faces)),
        *((f"  {size} px", count) for size, count in zip(sizes, by_size, strict=True)),
        *((f"  class {label}: {name}", by_class[label]) for label, name in enumerate(dataset.names)),
        ("  with landmarks", int(faces.visible.any(1).sum())),
    ]
    if dataset.landmarks:
        rows.append((f"  with all {dataset.landmarks} landmarks", int(faces.visible.all(1).sum())))
    return [*rows, ("ignored boxes", sum(len(image.faces) for image in images) - len(faces))]


def find_overlap(dataset: Dataset) -> list[Finding]:
    """Validation pictures whose bytes are those of a training picture. Only files of equal length are read."""

    @cache
    def digest(path: Path) -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    by_length = defaultdict(list)
    for image in dataset.train:
        by_length[image.path.stat().st_size].append(image.path)

    @cache
    def by_digest(length: int) -> dict[bytes, Path]:
        return {digest(path): path for path in by_length[length]}

    findings = []
    for image in dataset.val:
        if (candidates := by_digest(image.path.stat().st_size)) and (twin := candidates.get(digest(image.path))):
            findings.append(Finding("pictures in both train and val", image.path, f"the same as {twin}"))
    return findings


def find_damaged(images: Sequence[LabelledImage]) -> list[Finding]:
    """Pictures with a sound header whose pixels cannot be decoded."""

    def decode(image: LabelledImage) -> Finding | None:
        try:
            read_image(image.path)
        except InputError as error:
            return Finding(UNREADABLE, str(error))
        return None

    with ThreadPoolExecutor(4) as pool:
        return list(filter(None, tqdm(pool.map(decode, images), "decoding", len(images), leave=False, disable=None)))


def sample_sheet(dataset: Dataset, findings: list[Finding]) -> np.ndarray | None:
    """Labelled pictures from all over the data set. One that cannot be decoded is added to `findings`."""
    images = [("train", image) for image in dataset.train] + [("val", image) for image in dataset.val]
    tiles, captions = [], []
    for index in np.unique(np.linspace(0, len(images) - 1, SAMPLES).astype(int)):
        split, image = images[index]
        try:
            pixels = read_image(image.path)
        except InputError as error:
            findings.append(Finding(UNREADABLE, str(error)))
            continue
        # Drawn after resizing, so that strokes are as thick on every tile.
        scale = SAMPLE_SIDE / max(image.width, image.height)
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        pixels = resize(pixels, size)
        faces = image.faces[~image.faces.ignored]
        points = faces.landmarks * scale
        tiles.append(draw_faces(pixels, faces.boxes * scale, None, points, faces.visible, faces.labels, dataset.names))
        name = image.path.name  # WIDER's long names differ only at their ends
        captions.append(f"{split}: {name if len(name) <= CAPTION_LENGTH else '...' + name[3 - CAPTION_LENGTH :]}")
    return contact_sheet(tiles, cell=SAMPLE_SIDE, captions=captions) if tiles else None
