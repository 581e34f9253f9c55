"""COCO JSON: boxes, keypoints and crowd marks. Segmentation is not read."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, NotRequired

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from faceyolo.config.model import MAX_CLASSES, MAX_LANDMARKS
from faceyolo.data.formats.table import (
    LabelTable,
    Picture,
    corner_and_size,
    corners,
    find_picture_folder,
    picture_path,
)
from faceyolo.data.formats.text import MAX_FILE_BYTES, MAX_VALUE
from faceyolo.data.records import Annotations, LabelledImage, all_faces
from faceyolo.errors import InputError
from faceyolo.files import read_text

Value = Annotated[float, Field(ge=-MAX_VALUE, le=MAX_VALUE)]


class _Image(TypedDict):
    id: int | str
    file_name: str
    width: NotRequired[Value | None]
    height: NotRequired[Value | None]


class _Annotation(TypedDict):
    image_id: int | str
    category_id: int
    bbox: tuple[Value, Value, Value, Value]
    keypoints: NotRequired[Annotated[list[Value], Field(max_length=3 * MAX_LANDMARKS)] | None]
    iscrowd: NotRequired[bool | None]
    ignore: NotRequired[bool | None]


class _Category(TypedDict):
    id: int
    name: str
    supercategory: NotRequired[str | None]


class _Document(TypedDict):
    images: Annotated[list[_Image], Field(fail_fast=True)]
    annotations: Annotated[list[_Annotation], Field(fail_fast=True)]
    categories: Annotated[list[_Category], Field(min_length=1, max_length=MAX_CLASSES)]


def read_coco(path: Path, landmarks: int | None) -> LabelTable:
    try:
        document = TypeAdapter(_Document).validate_json(read_text(path, MAX_FILE_BYTES))
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = "".join(f"{part}." for part in problem["loc"]).removesuffix(".") or "the file"
        raise InputError(f"{path} is not COCO JSON; {place}: {problem['msg']}") from None
    images, rows = document["images"], document["annotations"]
    categories = _classes(document)
    owners = {str(image["id"]): owner for owner, image in enumerate(images)}
    classes = {category["id"]: label for label, category in enumerate(categories)}
    if len(owners) < len(images) or len(classes) < len(categories):
        raise InputError(f"{path}: two {'images' if len(owners) < len(images) else 'categories'} have the same id")

    names = [image["file_name"].replace("\\", "/") for image in images]
    folder = find_picture_folder(path, names)
    lengths = np.array([len(row.get("keypoints") or ()) for row in rows], int)
    count = landmarks or int(lengths.max(initial=0)) // 3
    table = LabelTable(
        [Picture(picture_path(folder, name), path, _size(image)) for name, image in zip(names, images, strict=True)],
        np.array([owners.get(str(row["image_id"]), -1) for row in rows], int),
        np.arange(len(rows)),
        Annotations.blank(len(rows), count),
        names=[category["name"] for category in categories],
        line_prefix=": annotations.",
        sources=[path] * len(rows),
    )
    faces = table.faces
    faces.labels[:] = [classes.get(row["category_id"], -1) for row in rows]
    table.refuse(table.owners < 0, "its image_id is not among the images")
    table.refuse(faces.labels < 0, "its category_id is not among the categories")
    table.refuse((lengths != 0) & (lengths != 3 * count), f"expected {count} keypoints as x y v triples, or none")
    faces.boxes[:] = corners(np.array([row["bbox"] for row in rows]).reshape(-1, 4))
    faces.ignored[:] = [bool(row.get("iscrowd") or row.get("ignore")) for row in rows]
    if lengths.any():
        points = np.array([row["keypoints"] for row in rows if row.get("keypoints")], np.float32).reshape(-1, count, 3)
        faces.landmarks[lengths > 0], faces.visible[lengths > 0] = points[..., :2], points[..., 2] > 0
    return table


def _classes(document: _Document) -> list[_Category]:
    """The categories in order of id, without the unused heading that Roboflow puts above them."""
    categories = sorted(document["categories"], key=lambda category: category["id"])
    first, *others = categories
    is_heading = others and all(other.get("supercategory") == first["name"] for other in others)
    is_used = any(row["category_id"] == first["id"] for row in document["annotations"])
    return others if is_heading and first.get("supercategory") == "none" and not is_used else categories


def _size(image: _Image) -> tuple[float, float] | None:
    width, height = image.get("width"), image.get("height")
    return (width, height) if width and height else None


def format_coco(images: Mapping[str, LabelledImage], names: list[str]) -> str:
    faces, owners = all_faces(images.values(), keep_ignored=True)
    boxes = corner_and_size(faces.boxes.astype(float)).round(3)
    columns = {"id": np.arange(len(faces)) + 1, "image_id": owners + 1, "category_id": faces.labels + 1, "bbox": boxes}
    columns |= {"area": boxes[:, 2:].prod(1).round(3), "iscrowd": faces.ignored.astype(int)}
    if faces.visible.size:
        points = np.concatenate([faces.landmarks.astype(float).round(3), 2 * faces.visible[..., None]], axis=2)
        columns |= {"keypoints": points.reshape(len(faces), -1), "num_keypoints": faces.visible.sum(1)}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return json.dumps(
        {
            "images": [
                {"id": number, "file_name": name, "width": image.width, "height": image.height}
                for number, (name, image) in enumerate(images.items(), 1)
            ],
            "annotations": [dict(zip(columns, row, strict=True)) for row in rows],
            "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        }
    )
