"""A model YAML: yolov5-face's keys, plus the assigner, the loss terms and the detection defaults."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, PositiveFloat, model_validator

from faceyolo import resources
from faceyolo.config.reading import Schema, read_yaml, validate

MAX_ROWS = 500
MAX_REPEATS = 100
MAX_CLASSES = 10_000
MAX_LANDMARKS = 1_000
FACE_FLIP_ORDER = [1, 0, 2, 4, 3]
YOLOV5_LOSS: dict[str, Any] = {
    "box": {"type": "iou", "kind": "ciou", "gain": 0.05},
    "obj": {"type": "objectness", "gain": 1.0},
    "cls": {"type": "class_bce", "gain": 0.5, "reference_classes": 80},
    "landmark": {"type": "wing", "gain": 0.005},
}


class Row(NamedTuple):
    """One line of `backbone` or `head`."""

    source: int | list[int]
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS)]
    module: str
    args: list[Any]


class Choice(Schema):
    """A named rule and its options: `{type: atss, top_k: 9}`, or just `atss`. The rule checks its own options."""

    model_config = ConfigDict(extra="allow")
    type: str

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_name(cls, values: Any) -> Any:
        return {"type": values} if isinstance(values, str) else values

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Objective(Schema):
    """An assigner and the named loss terms that read its matches. The defaults are YOLOv5-face's."""

    assigner: Choice = Choice(type="yolov5")
    loss: dict[str, Choice] = Field(default=YOLOV5_LOSS, validate_default=True, min_length=1)
    normalise: Literal["levels", "matches"] = "levels"


class ModelConfig(Objective):
    nc: int = Field(1, ge=1, le=MAX_CLASSES)
    names: list[str] | None = None
    landmarks: int = Field(5, ge=0, le=MAX_LANDMARKS)
    flip_idx: list[int] | None = None
    """Which landmark each one becomes in a mirrored picture. None: the five-point face order, or unknown."""
    depth_multiple: float = Field(1.0, gt=0, le=16)
    width_multiple: float = Field(1.0, gt=0, le=16)
    activation: Literal["silu", "relu", "leaky"] = "silu"
    anchors: list[list[PositiveFloat]] | None = None
    """Width, height, width, height, ... in pixels, a list a level."""
    backbone: list[Row] = Field(min_length=1, max_length=MAX_ROWS)
    head: list[Row] = Field(min_length=1, max_length=MAX_ROWS)
    input_size: int | None = Field(None, ge=32, le=4096)
    """The one square size that the network accepts, if it is not fully convolutional."""
    auxiliary: Objective | None = None
    recipe: str = "hyp.scratch"
    conf: float = Field(0.6, ge=0, le=1)
    iou: float = Field(0.5, ge=0, le=1)
    nms: bool = True
    vote: bool = False
    """Whether the boxes that NMS drops adjust the survivor's box and score."""
    largest_face: int | None = Field(None, ge=32)
    """Detection leaves faces with a longer side than this, in input pixels, to a pass over a reduced copy."""
    refiner: list[Annotated[int, Field(ge=1, le=1024)]] | None = Field(None, min_length=1, max_length=6)
    """The widths of the stages of a second network, which places the landmarks on a patch of each face."""
    use_refiner: bool = True
    """Whether detection runs it. Training sets this, by comparing its landmarks with the head's."""
    single_class_score: bool = False
    """Whether the class output multiplies the score although there is one class, as in imported checkpoints."""

    @model_validator(mode="before")
    @classmethod
    def _expand_anchor_count(cls, values: Any) -> Any:
        """`anchors: 3` asks for three a level; these stand in until the anchor check fits them to the data."""
        match values:
            case {"anchors": int(count), "head": [*_, [list(sources), *_]]} if 0 < count <= 64 and len(sources) < 9:
                sides = [[8 * 3 ** (level + i / count) for i in range(count)] for level in range(len(sources))]
                return values | {"anchors": [[side for side in level for _ in "wh"] for level in sides]}
        return values

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if self.names is not None and len(self.names) != self.nc:
            raise ValueError(f"nc is {self.nc} but there are {len(self.names)} names")
        if self.anchors and any(
            not level or len(level) % 2 or len(level) != len(self.anchors[0]) for level in self.anchors
        ):
            raise ValueError("each level of `anchors` needs the same number of width, height pairs")
        if self.flip_idx is not None and sorted(self.flip_idx) != list(range(self.landmarks)):
            raise ValueError(f"flip_idx must hold each number from 0 to {self.landmarks - 1} once")
        return self

    @property
    def class_names(self) -> list[str]:
        return self.names or (["face"] if self.nc == 1 else [f"class{index}" for index in range(self.nc)])

    @property
    def flip_order(self) -> list[int] | None:
        """The landmark permutation of a mirror image, or None where it is unknown."""
        return self.flip_idx or {0: [], 5: FACE_FLIP_ORDER}.get(self.landmarks)

    @property
    def objectives(self) -> list[Objective]:
        return [self, self.auxiliary] if self.auxiliary else [self]

    def updated(self, **changes: Any) -> "ModelConfig":
        return validate(ModelConfig, self.model_dump(mode="json") | changes, "model settings")


def load_model_config(name_or_path: str | Path) -> ModelConfig:
    path = resources.find(name_or_path, "models", ".yaml")
    return validate(ModelConfig, read_yaml(path), path)
