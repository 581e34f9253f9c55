"""Writing a data set's labels in another format, in a new folder that links to the pictures."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

from faceyolo.config.model import FACE_FLIP_ORDER
from faceyolo.data.formats.coco import format_coco
from faceyolo.data.formats.wider import format_official, format_retinaface, format_scrfd
from faceyolo.data.formats.yolo import format_yolo, label_paths
from faceyolo.data.records import Dataset, LabelledImage
from faceyolo.data.sources import GROUND_TRUTH_FILES, WIDER_EVENT, official_list
from faceyolo.errors import InputError

PER_PICTURE_FORMATS = ("yolo", "pose")
ONE_CLASS_FORMATS = ("wider", "retinaface", "scrfd")


def convert_dataset(dataset: Dataset, folder: Path, form: str) -> list[str]:
    """Write `folder`, whole or not at all, and return a line for each thing that the format cannot hold."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; name a new or empty folder")
    if form in ONE_CLASS_FORMATS and len(dataset.names) > 1:
        raise InputError(f"the {form} format has one class, not {len(dataset.names)}; use another, or --single-cls")
    folder = folder.resolve()
    if any(Path(parent).resolve() in folder.parents for parent in _parents(dataset.train + dataset.val)):
        raise InputError(f"{folder} is among the pictures, which would then be read twice; name a folder elsewhere")
    splits = {split: _by_name(images) for split, images in (("train", dataset.train), ("val", dataset.val)) if images}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".convert", dir=folder.parent) as scratch:
        staged = Path(scratch) / "data"
        for split, images in splits.items():
            _link(staged / split / "images", {name: image.path for name, image in images.items()})
            files = _label_files(staged, split, images, dataset.names, form)
            _make_parents(files)
            for path, text in files.items():
                path.write_text(text, encoding="utf-8")
        if dataset.ground_truth:
            _link(staged / "ground_truth", {name: dataset.ground_truth / name for name in GROUND_TRUTH_FILES})
        (staged / "data.yaml").write_text(_data_yaml(dataset, list(splits), form), encoding="utf-8")
        folder.mkdir(exist_ok=True)
        for part in sorted(staged.iterdir(), key=lambda path: path.name == "data.yaml"):
            part.rename(folder / part.name)
    return _losses(dataset, form)


def _by_name(images: list[LabelledImage]) -> dict[str, LabelledImage]:
    """The pictures by their paths below the folder that they share, which keeps equal file names apart."""
    parents = _parents(images)
    root = Path(os.path.commonpath(list(map(os.path.normpath, parents))))
    root = root.parent if WIDER_EVENT.match(root.name) else root  # WIDER's names include the event
    below = {
        parent: (os.path.relpath(parent, root).replace(os.sep, "/") + "/").removeprefix("./") for parent in parents
    }
    return {below[os.path.dirname(image.path)] + image.path.name: image for image in images}


def _parents(images: list[LabelledImage]) -> set[str]:
    return {os.path.dirname(image.path) for image in images}


def _make_parents(paths: Iterable[str | Path]) -> None:
    for parent in set(map(os.path.dirname, paths)):
        os.makedirs(parent, exist_ok=True)


def _link(folder: Path, sources: dict[str, Path]) -> None:
    """Link each name below `folder` to the real place of its source."""
    links = {os.path.join(folder, name): source for name, source in sources.items()}
    _make_parents(links)
    real = cache(os.path.realpath)
    for link, source in links.items():
        parent, name = os.path.split(os.path.realpath(source) if os.path.islink(source) else source)
        try:
            os.symlink(os.path.join(real(parent), name), link)
        except OSError:  # Windows outside developer mode, and FAT drives
            shutil.copyfile(source, link)


def _label_files(
    root: Path, split: str, images: dict[str, LabelledImage], names: list[str], form: str
) -> dict[Path, str]:
    if form in PER_PICTURE_FORMATS:
        files: dict[Path, str] = {}
        folder, texts = root / split / "images", format_yolo(images.values(), triples=form == "pose")
        for (name, image), text in zip(images.items(), texts, strict=True):
            if files.setdefault(next(label_paths(os.path.join(folder, name))), text) != text:
                raise InputError(f"{image.path} would share a label file with a picture of the same stem; rename one")
        return files
    if odd := next((name for name in images if re.search(r"^[#\s]|[\n\r\\\ud800-\udfff]", name)), None):
        raise InputError(f"the name {odd!r} cannot be written in a list; rename the picture")
    if form == "coco":
        return {root / split / "annotations.json": format_coco(images, names)}
    if form == "scrfd":
        return {root / split / "labelv2.txt": format_scrfd(images)}
    # label.txt has no `invalid` marks, so the official list goes with it, as in WIDER FACE.
    files = {official_list(root, split): format_official(images)}
    return files | ({root / split / "label.txt": format_retinaface(images)} if form == "retinaface" else {})


def _data_yaml(dataset: Dataset, splits: list[str], form: str) -> str:
    values: dict[str, object] = {split: f"{split}/images" for split in splits}
    values |= {"nc": len(dataset.names), "names": dataset.names}
    if dataset.landmarks and form != "wider":
        values["kpt_shape"] = [dataset.landmarks, 2 if form == "yolo" else 3]
        # The face order is written out, since other trainers do not assume it.
        if flip_idx := dataset.flip_idx or (FACE_FLIP_ORDER if dataset.landmarks == len(FACE_FLIP_ORDER) else None):
            values["flip_idx"] = flip_idx
    # JSON is YAML too, and its quotes keep a class named 1e3 or null as text.
    return "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())


def _losses(dataset: Dataset, form: str) -> list[str]:
    ignored = sum(np.count_nonzero(image.faces.ignored) for image in dataset.train + dataset.val)
    if ignored and form in PER_PICTURE_FORMATS:
        return [f"The {form} format cannot mark a box as ignored: {ignored:,} were left out and are now background."]
    return ["The wider format has no landmarks: they were left out."] if dataset.landmarks and form == "wider" else []
