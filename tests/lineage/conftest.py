import pytest
import torch

from faceyolo.config.model import load_model_config
from faceyolo.models.network import Network
from faceyolo.structures import Targets

POINTS = torch.tensor([[0.3, 0.35], [0.7, 0.35], [0.5, 0.55], [0.35, 0.75], [0.65, 0.75]])


@pytest.fixture(scope="session")
def narrow():
    """A seeded, thin and shallow copy of a shipped model. One with a fixed input size gets 128 px."""

    def build(name, width=1 / 16, **changes):
        config = load_model_config(name)
        small = {"width_multiple": width, "depth_multiple": 0.1, "input_size": config.input_size and 128}
        torch.manual_seed(0)
        return Network(config.updated(**small | changes))

    return build


@pytest.fixture(scope="session")
def targets_of():
    """Targets from a list of xyxy boxes for each image, with landmarks where a face has them."""

    def build(*pictures, labels=None, landmarks=5):
        boxes = torch.tensor([box for picture in pictures for box in picture], dtype=torch.float32).view(-1, 4)
        images = torch.tensor([index for index, picture in enumerate(pictures) for _ in picture], dtype=torch.int64)
        points = boxes[:, None, :2] + POINTS[:landmarks] * (boxes[:, None, 2:] - boxes[:, None, :2])
        labels = torch.zeros_like(images) if labels is None else torch.tensor(labels)
        return Targets(images, boxes, labels, points, torch.ones(points.shape[:2], dtype=bool), images[:0], boxes[:0])

    return build
