"""A detector network: the rows of a model YAML, ending in a head."""

from pathlib import Path
from typing import Any, cast

from torch import Tensor, nn

from faceyolo.config.model import ModelConfig, load_model_config
from faceyolo.models.graph import build_rows
from faceyolo.models.heads import Head
from faceyolo.models.refiner import Refiner
from faceyolo.structures import Predictions


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.model = build_rows(config)
        self.refiner = Refiner(config) if config.refiner and config.landmarks else None

    @property
    def head(self) -> Head:
        return cast(Head, self.model[-1])

    @property
    def stride(self) -> int:
        """The sides of the input must be multiples of this."""
        return self.model.stride

    def forward(self, images: Tensor) -> Predictions:
        """`images` is [B, 3, H, W], RGB, from 0 to 1."""
        return self.model(images)


def rgb_input(pixels: Tensor) -> Tensor:
    """RGB uint8 [B, H, W, 3] as a network takes it. In memory the channels stay last."""
    return pixels.permute(0, 3, 1, 2) / 255


def create_model(name_or_path: str | Path, **changes: Any) -> Network:
    """An untrained network from a shipped model's name or a YAML file. Keywords replace its keys: `nc=2`."""
    return Network(load_model_config(name_or_path).updated(**changes))
