"""A recipe, or hyperparameter YAML. Keys that it leaves out have yolov5-face's values."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from faceyolo import resources
from faceyolo.config.reading import Schema, read_yaml, validate

MAX_SHEET_GRID = 8

Fraction = Annotated[float, Field(ge=0, le=1)]
ProperFraction = Annotated[float, Field(ge=0, lt=1)]
ImageSide = Annotated[int, Field(ge=32, le=8192)]
Factor = Annotated[float, Field(ge=0.05, le=8)]


class _CommonKeys(Schema):
    # Defaults of the command line's flags.
    epochs: PositiveInt = 250
    batch_size: PositiveInt = 16
    gpu_batch_size: PositiveInt | None = None
    """For each GPU, in place of `batch_size`."""
    img_size: ImageSide = 800
    val_every: PositiveInt = 1
    cache_images: bool = False

    optimizer: Literal["sgd", "adam", "adamw", "muon"] = "sgd"
    lr0: PositiveFloat = 0.01
    lrf: NonNegativeFloat = 0.2
    schedule: Literal["cosine", "linear"] = "cosine"
    flat_share: ProperFraction = 0.0
    """The share of the run before the rate starts to fall."""
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.937
    weight_decay: NonNegativeFloat = 0.0005
    nominal_batch: NonNegativeInt = 64
    """Gradients accumulate until they cover this many images; 0 updates after every batch."""
    clip_norm: PositiveFloat | None = None
    warmup_epochs: NonNegativeFloat = 3.0
    warmup_steps: NonNegativeInt = 1000
    """The least length of the warm-up."""
    warmup_momentum: ProperFraction = 0.8
    warmup_bias_lr: NonNegativeFloat = 0.1
    ema_decay: ProperFraction = 0.9999
    freeze: NonNegativeInt = 0
    """This many of the network's first rows keep their weights and BatchNorm statistics."""

    box: NonNegativeFloat = 0.05
    obj: NonNegativeFloat = 1.0
    cls: NonNegativeFloat = 0.5
    landmark: NonNegativeFloat = 0.005
    obj_pw: PositiveFloat = 1.0
    cls_pw: PositiveFloat = 1.0
    fl_gamma: NonNegativeFloat = 0.0
    anchor_t: float = Field(4.0, gt=1)
    iou_t: Fraction = 0.2
    """yolov5-face's files have this key, and it has no effect there either."""

    sampler: Literal["mosaic", "crops"] = "mosaic"
    hsv_h: Fraction = 0.015
    hsv_s: Fraction = 0.7
    hsv_v: Fraction = 0.4
    grey_share: Fraction = 0.0
    haze: Fraction = 0.0
    """The most that a sample fades towards a random colour; most fade far less."""
    degrees: float = Field(0.0, ge=0, le=180)
    fliplr: Fraction = 0.5
    flipud: Fraction = 0.0


class _MosaicKeys(Schema):
    mosaic: Fraction = 0.5
    mixup: Fraction = 0.0
    translate: Fraction = 0.1
    scale: ProperFraction = 0.5
    shear: float = Field(0.5, ge=0, le=45)
    perspective: float = Field(0.0, ge=0, le=0.001)
    rect: bool = False
    multi_scale: tuple[Factor, Factor] | None = None
    """The range, in image sizes, from which the input size is redrawn ..."""
    multi_scale_every: PositiveInt = 1
    """... after this many batches."""


class _CropKeys(Schema):
    crops_per_image: PositiveFloat = 16.0
    """The length of an epoch."""
    sheet_size: ImageSide = 384
    sheet_grids: list[Annotated[int, Field(ge=1, le=MAX_SHEET_GRID)]] = Field([1, 4, 2, 3], min_length=1)
    """Successive sheets hold n × n crops for each n here."""
    crop_face_range: tuple[PositiveFloat, PositiveFloat] = (0.06, 0.85)
    """The size of the face that a crop is cut around, in crop sides."""
    crop_zoom: tuple[Factor, Factor] = (0.45, 2.0)
    """Crops are this much larger than the same scene at test time."""
    crowd_power: Fraction = 0.4
    """An image is drawn in proportion to its number of faces to this power."""
    background_share: Fraction = 0.15
    mined_share: Fraction = 0.0
    """Of crops around a face, those cut around one that the network missed or imagined in a training picture."""
    mine_every: PositiveInt = 5
    """Those are sought after the first epoch, and again after this many."""
    tilt_share: Fraction = 0.2
    tilt_degrees: float = Field(60.0, ge=0, le=180)
    tilt_from: NonNegativeFloat = 0.0
    """Only crops around a face of this many pixels are tilted."""
    smallest_face: NonNegativeFloat = 4.0
    """In pixels; smaller faces are ignored."""
    framed_share: Fraction = 0.0
    """Of crops around larger faces, those cut down to the face on grey, as a close-up's reduced copy is."""
    closeup_every: NonNegativeInt = 8
    """One step in this many has full-size sheets, half of which one face fills; 0 for never."""


SAMPLER_OF_KEY = dict.fromkeys(_MosaicKeys.model_fields, "mosaic") | dict.fromkeys(_CropKeys.model_fields, "crops")


class Recipe(_CropKeys, _MosaicKeys, _CommonKeys):
    def gain_factor(self, term: str) -> float:
        """`box`, `obj`, `cls` and `landmark` scale the model's terms of those names, relative to their defaults.

        A YOLOv5-face model's own gains equal those defaults, so there the recipe's values hold as written.
        """
        if term not in ("box", "obj", "cls", "landmark"):
            return 1.0
        return getattr(self, term) / Recipe.model_fields[term].default


def load_recipe(name_or_path: str | Path) -> Recipe:
    path = resources.find(name_or_path, "data", ".yaml")
    return validate(Recipe, read_yaml(path), path)
