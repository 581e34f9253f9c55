"""What the user asked of a run. With the recipe, it is all that a checkpoint needs to carry on."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from faceyolo.config.model import ModelConfig
from faceyolo.config.reading import Schema, parse_yaml, validate
from faceyolo.config.recipe import ImageSide, Recipe
from faceyolo.errors import InputError, unknown

LENGTHS = ("epochs", "steps", "minutes")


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

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if sum(getattr(self, length) is not None for length in LENGTHS) > 1:
            raise ValueError("give only one of --epochs, --steps and --minutes")
        return self

    def resumed_with(self, flags: dict[str, Any]) -> "Settings":
        """A resumed run may get a new length, and move to another machine, but keeps what it learns from."""
        free = {*LENGTHS, "data", "device", "workers", "cache_images", "cache_gb", "nosave", "notest", "project"}
        saved = self.model_dump()
        for name, value in flags.items():
            if name not in free and value != saved[name]:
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
        if keys[0] in Recipe.model_fields:
            recipe = validate(Recipe, _with_value(recipe.model_dump(), keys, value), f"--set {line}")
        elif keys[0] in ModelConfig.model_fields:
            changed = _with_value(config.model_dump(mode="json"), keys, value)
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
    changed = _with_value(mapping.get(key), inner, value)
    return mapping | {key: {name: item for name, item in changed.items() if item is not None}}
