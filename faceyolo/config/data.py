"""A data YAML as yolov5-face, Ultralytics and Roboflow write it."""

import os
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from faceyolo.config.model import MAX_CLASSES, MAX_LANDMARKS
from faceyolo.config.reading import Schema, read_yaml, validate
from faceyolo.errors import InputError
from faceyolo.files import user_path

Location = Annotated[str, Field(min_length=1)]


class DataConfig(Schema):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: str | None = None
    """The folder that `train` and `val` start from. Without them, a data set folder such as WIDER's."""
    train: list[Location] = Field(default_factory=list)
    val: list[Location] = Field(default_factory=list)
    nc: int | None = Field(default=None, ge=1, le=MAX_CLASSES)
    names: list[str] | None = Field(default=None, min_length=1, max_length=MAX_CLASSES)
    kpt_shape: tuple[Annotated[int, Field(ge=1, le=MAX_LANDMARKS)], Literal[2, 3]] | None = None
    flip_idx: list[int] | None = None
    # Other tools' keys, which change nothing here. `download` is never run.
    test: Any = None
    download: Any = None
    roboflow: Any = None
    kpt_names: Any = None

    @field_validator("train", "val", mode="before")
    @classmethod
    def _list_locations(cls, value: Any) -> Any:
        return [] if value in (None, "") else value if isinstance(value, list) else [value]

    @field_validator("names", mode="before")
    @classmethod
    def _list_names(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        by_number = {str(number): name for number, name in value.items()}
        numbers = [str(number) for number in range(len(value))]
        if set(by_number) != set(numbers):
            raise ValueError(f"classes must be numbered from 0 to {len(value) - 1}")
        return [by_number[number] for number in numbers]

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if not (self.train or self.val or self.path):
            raise ValueError("`train` and `val` are missing")
        if self.nc and self.names and self.nc != len(self.names):
            raise ValueError(f"nc is {self.nc} but there are {len(self.names)} names")
        if self.flip_idx is not None and sorted(self.flip_idx) != list(range(self.landmarks or len(self.flip_idx))):
            raise ValueError(
                f"flip_idx must hold each number from 0 to {(self.landmarks or len(self.flip_idx)) - 1} once"
            )
        return self

    @property
    def landmarks(self) -> int | None:
        return self.kpt_shape[0] if self.kpt_shape else None

    def locate(self, entry: str, source: Path) -> Path:
        """What `entry` means in the YAML file at `source`: the first place that exists."""
        root, relative = typed_path(self.path or ""), typed_path(entry)
        folder = Path(os.path.abspath(source)).parent  # noqa: PTH100 (links stay links)
        # Roboflow writes ../train/images for the train/images beside its YAML.
        beside = folder / root / typed_path(relative.as_posix().removeprefix("../"))
        literal = folder / root / relative
        # A YAML in a project's data/ folder usually has paths that start from the project.
        places = [beside, literal] if self.roboflow else [literal, beside]
        places += [folder.parent / root / relative, Path.cwd() / root / relative]
        if found := next(filter(os.path.exists, places), None):
            return found
        advice = f"looked from {folder}, from the folder above it and from the current one"
        if "widerface" in (root / relative).parts:
            advice = "get WIDER FACE with `faceyolo download widerface`, or give --data the folder of your copy"
        elif PureWindowsPath(root / relative).drive and os.name != "nt":
            advice = "that is a path on a Windows drive; write it relative to the YAML file"
        raise InputError(f"{source}: {root / relative} does not exist; {advice}")


def typed_path(text: str) -> Path:
    """A path from a file, with either kind of slash and perhaps `~`."""
    return user_path(text.replace("\\", "/").replace("\0", "?"))


def load_data_config(path: Path) -> DataConfig:
    return validate(DataConfig, read_yaml(path), path)
