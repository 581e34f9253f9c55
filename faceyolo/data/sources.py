"""From a folder or file to its labels: which format it has, and where its parts lie."""

import os
import re
from pathlib import Path

from faceyolo import resources
from faceyolo.data.formats.coco import read_coco
from faceyolo.data.formats.table import LabelTable, find_picture_folder, picture_path
from faceyolo.data.formats.text import is_picture_name, read_lines
from faceyolo.data.formats.wider import merge_official, read_official, read_retinaface
from faceyolo.data.formats.yolo import read_yolo, unused_label_files
from faceyolo.data.report import Finding
from faceyolo.errors import InputError

SPLIT_FOLDERS = {
    "train": ("WIDER_train", "train", "images/train"),
    "val": ("WIDER_val", "val", "valid", "images/val", "images/valid"),
}
WIDER_EVENT = re.compile(r"\d+--")
LANDMARK_LISTS = ("label.txt", "labelv2.txt")
COCO_FILES = ("annotations.json", "_annotations.coco.json")
GROUND_TRUTH_FILES = tuple(f"wider_{part}_val.mat" for part in ("face", "easy", "medium", "hard"))


def official_list(root: Path, split: str) -> Path:
    return root / "wider_face_split" / f"wider_face_{split}_bbx_gt.txt"


def find_splits(folder: Path) -> dict[str, list[Path]]:
    """The train and val folders of a data set. A folder without either is one training split."""
    splits = {
        split: [folder / name for name in names if (folder / name).is_dir()][:1]
        for split, names in SPLIT_FOLDERS.items()
    }
    return splits if any(splits.values()) else {"train": [folder], "val": []}


def read_source(path: Path, landmarks: int | None, findings: list[Finding]) -> LabelTable:
    """The labels of one entry of `train` or `val`."""
    if path.is_dir():
        return _read_folder(path, landmarks, findings)
    if path.suffix.lower() == ".json":
        return read_coco(path, landmarks)
    lines = read_lines(path)
    content = (line for line in lines if line and not line.startswith("#"))
    first, second = next(content, ""), next(content, "")
    if not is_picture_name(first.strip('"')):
        table = read_retinaface(path, lines, landmarks)
        official = _find_official(path.parent)
        if official is None or not table.pictures:
            return table
        return merge_official(table, read_official(official, read_lines(official), path.parent / "images"), False)
    if second.isdigit():
        return read_official(path, lines)
    return _read_pictures(path, _listed_pictures(path, lines, findings), landmarks, findings)


def _read_folder(folder: Path, landmarks: int | None, findings: list[Finding]) -> LabelTable:
    split = folder.parent if folder.name == "images" else folder
    images = split / "images"
    # Naming `images` beside a `labels` folder is how YOLO labels are asked for.
    if not (folder == images and (split / "labels").is_dir()):
        listed, official = _find_landmark_list(split), _find_official(split)
        boxes = read_official(official, read_lines(official), images) if official else None
        if listed:
            table = read_retinaface(listed, read_lines(listed), landmarks, images if images.is_dir() else None)
            return merge_official(table, boxes, add_pictures=True) if boxes else table
        if boxes and not (split / "labels").is_dir():
            return boxes
        if coco := next((split / name for name in COCO_FILES if (split / name).is_file()), None):
            return read_coco(coco, landmarks)
    table = _read_pictures(folder, pictures_under(folder), landmarks, findings)
    findings += [Finding("label files without a picture", path) for path in unused_label_files(table)]
    return table


def _find_landmark_list(split: Path) -> Path | None:
    # RetinaFace's archive unpacks to train/ and val/, which may lie beside WIDER_train/ and WIDER_val/.
    folders = [split, split.parent / split.name.removeprefix("WIDER_")]
    for path in (folder / name for folder in folders for name in LANDMARK_LISTS):
        # Among loose pictures, label.txt may also be a list of classes or the labels of label.jpg.
        if path.is_file() and ((split / "images").is_dir() or any(line[:1] == "#" for line in read_lines(path))):
            return path
    return None


def _find_official(split: Path) -> Path | None:
    usual = official_list(split.parent, split.name.removeprefix("WIDER_"))
    places = [usual, split.parent / usual.name, split / usual.name]
    return next(filter(Path.is_file, places), None) if (split / "images").is_dir() else None


def _read_pictures(source: Path, paths: list[Path], landmarks: int | None, findings: list[Finding]) -> LabelTable:
    table = read_yolo(paths, landmarks, findings)
    if paths and all(picture.source == picture.path for picture in table.pictures):
        raise InputError(
            f"{source} has pictures but no labels: expected label.txt beside images/, WIDER's wider_face_split folder, "
            f"{COCO_FILES[0]}, or a .txt file for each picture, beside it or under labels/"
        )
    return table


def pictures_under(folder: Path) -> list[Path]:
    paths, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        if real not in seen:
            base = Path(parent)
            paths += [base / name for name in sorted(files) if is_picture_name(name) and not name.startswith(".")]
        seen.add(real)
    return paths


def _listed_pictures(path: Path, lines: list[str], findings: list[Finding]) -> list[Path]:
    names: dict[str, None] = {}
    for number, line in enumerate(lines, 1):
        if line and not line.startswith("#"):
            name = line.strip('"').replace("\\", "/").removeprefix("./")  # Explorer's "Copy as path" adds the quotes
            if not is_picture_name(name):
                raise InputError(f"{path}:{number}: expected the path of a picture, as on the other lines")
            if name in names:
                findings.append(Finding("pictures listed twice, used once", f"{path}:{number}"))
            names[name] = None
    folder = find_picture_folder(path, names, also=[path.parent.parent, Path.cwd()])
    return [picture_path(folder, name) for name in names]


def find_ground_truth(picture: Path) -> Path | None:
    """The folder of the .mat files, if this validation picture is laid out as WIDER's: <split>/images/<event>/."""
    if not WIDER_EVENT.match(picture.parent.name):
        return None
    layouts = ("ground_truth", "gt", "eval_tools/ground_truth")
    places = [top / layout for top in picture.parents[1:4] for layout in layouts]
    places.append(resources.SHIPPED / "widerface_evaluate" / "ground_truth")
    return next((place for place in places if all((place / name).is_file() for name in GROUND_TRUTH_FILES)), None)
