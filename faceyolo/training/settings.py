"""What the user asked of a run. With the recipe, it is all that a checkpoint needs to carry on."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from faceyolo.config.model import ModelConfig
from faceyolo.config.reading import Schema, parse_yaml, validate
from faceyolo.config.recipe import SAMPLER_OF_KEY, ImageSide, Recipe
from faceyolo.errors import InputError, unknown
from faceyolo.files import user_path

LENGTHS = ("epochs", "steps", "minutes")
_MACHINE = ("data", "device", "workers", "cache_images", "cache_gb", "sync_bn")
FREE_ON_RESUME = (*LENGTHS, *_MACHINE, "project", "name", "exist_ok", "nosave", "notest")


class Settings(Schema):
    """The flags of train.py, under their own names. None leaves a value to the recipe or the machine."""

    data: str = "data/widerface.yaml"
    cfg: str = ""
    weights: str = ""
    backbone: str = ""
    hyp: str = ""
    set: list[str] = Field([])
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    batch_size: PositiveInt | None = None
    img_size: list[ImageSide] | None = Field(None, min_length=1, max_length=2)
    seed: NonNegativeInt = 0
    device: str = ""
    workers: NonNegativeInt | None = None
    cache_images: bool = False
    cache_gb: NonNegativeFloat | None = None
    project: str = "runs/train"
    name: str = "exp"
    exist_ok: bool = False
    nosave: bool = False
    notest: bool = False
    noautoanchor: bool = False
    rect: bool = False
    multi_scale: bool = False
    single_cls: bool = False
    adam: bool = False
    sync_bn: bool = False

    @field_validator("data", "cfg", "weights", "backbone", "hyp", "project")
    @classmethod
    def _expand_home(cls, path: str) -> str:
        return path and str(user_path(path))

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if sum(length is not None for length in self.length) > 1:
            raise ValueError("give only one of --epochs, --steps and --minutes")
        return self

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> Self:
        """The files that a resumed run reads again get absolute paths, so that it resumes from any folder."""
        values = {name: str(value) if isinstance(value, Path) else value for name, value in flags.items()}
        if isinstance(values.get("img_size"), int):
            values["img_size"] = [values["img_size"]]
        settings = validate(cls, values, "train.py")
        paths = {name: Path(value) for name in ("data", "weights") if (value := getattr(settings, name))}
        absolute = {name: str(path.absolute()) for name, path in paths.items() if path.exists()}
        # Built anew rather than copied, since a resumed run must know which flags were given.
        return cls.model_construct(settings.model_fields_set, **settings.model_dump() | absolute)

    @property
    def length(self) -> tuple[float | None, ...]:
        return self.epochs, self.steps, self.minutes

    def refuse_idle_keys(self, sampler: str) -> None:
        """A recipe file may hold the keys of every sampler, but whoever types one expects it to have an effect."""
        for line in self.set:
            key = line.partition("=")[0].strip()
            if (owner := SAMPLER_OF_KEY.get(key, sampler)) != sampler:
                raise InputError(
                    f"--set {line} would have no effect: {key} belongs to the {owner} sampler, "
                    f"and this run uses the {sampler} sampler"
                )

    def resumed_with(self, flags: dict[str, Any]) -> "Settings":
        """A resumed run may get a new length, and move to another machine, but keeps what it learns from."""
        saved = self.model_dump()
        for name, value in flags.items():
            if name not in FREE_ON_RESUME and value != saved[name]:
                raise InputError(
                    f"--{name.replace('_', '-')} cannot change on --resume; "
                    "to go on with other settings, start a new run with --weights"
                )
        cleared = dict.fromkeys(LENGTHS) if flags.keys() & set(LENGTHS) else {}
        return validate(Settings, saved | cleared | flags, "train.py")


def apply_overrides(lines: Iterable[str], config: ModelConfig, recipe: Recipe) -> tuple[ModelConfig, Recipe]:
    """Apply `--set` lines such as `lr0=0.02`, `assigner=atss` and `loss.box.gain=2`."""
    for line in lines:
        path, equals, text = line.partition("=")
        if not equals:
            raise InputError(f"--set takes key=value, not {line!r}")
        keys, value = path.strip().split("."), parse_yaml(text, f"--set {line}")
        if keys[0] == "recipe":
            raise InputError(f"--set {line}: choose the recipe with --hyp")
        if keys[0] in Recipe.model_fields:
            recipe = validate(Recipe, _with_value(recipe.model_dump(), keys, value), f"--set {line}")
        elif keys[0] in ModelConfig.model_fields:
            changed = _with_value(config.model_dump(mode="json"), keys, value)
            if changed["landmarks"] != config.landmarks:
                changed["flip_idx"] = None
            config = validate(ModelConfig, changed, f"--set {line}")
        else:
            raise unknown("--set key", keys[0], [*Recipe.model_fields, *ModelConfig.model_fields])
    return config, recipe


def _with_value(mapping: Any, keys: list[str], value: Any) -> dict[str, Any]:
    """A copy with the nested key set. Null takes a key out of an inner mapping, such as a term out of the loss."""
    key, *inner = keys
    mapping = mapping if isinstance(mapping, dict) else {}
    if not inner:
        return mapping | {key: value}
    adds_term = inner[1:] in ([], ["type"]) and value is not None
    if key == "loss" and key in mapping and inner[0] not in mapping[key] and not adds_term:
        raise unknown("loss term", inner[0], mapping[key])
    changed = _with_value(mapping.get(key), inner, value)
    return mapping | {key: {name: item for name, item in changed.items() if item is not None}}
