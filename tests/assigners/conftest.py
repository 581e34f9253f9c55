import pytest
import torch

from faceyolo.assigners.base import Assigner
from faceyolo.config.model import Choice
from faceyolo.data.synthetic import write_synthetic_wider
from faceyolo.models.heads.base import class_scores, grid_priors
from faceyolo.models.heads.face import OffsetCoder
from faceyolo.structures import Predictions, Targets


@pytest.fixture(scope="session")
def faces():
    """Targets from a list of xyxy boxes for each image."""

    def build(*pictures, labels=None):
        boxes = torch.tensor([box for picture in pictures for box in picture], dtype=torch.float32).view(-1, 4)
        images = torch.tensor([index for index, picture in enumerate(pictures) for _ in picture], dtype=torch.int64)
        points = ((boxes[:, :2] + boxes[:, 2:]) / 2)[:, None].repeat(1, 5, 1)
        labels = torch.zeros_like(images) if labels is None else torch.tensor(labels)
        return Targets(images, boxes, labels, points, torch.ones(len(boxes), 5, dtype=bool), images[:0], boxes[:0])

    return build


@pytest.fixture(scope="session")
def grid():
    """Predictions without a network: every prior predicts its own square of 3 strides, with a score of a half."""

    def build(strides, side, batch=1, classes=1):
        sizes = torch.tensor([[[3.0 * stride] * 2] for stride in strides])
        priors = grid_priors([(side // stride,) * 2 for stride in strides], strides, sizes)
        codes = (torch.zeros(batch, len(priors), *shape) for shape in ((4,), (5, 2), (classes,)))
        return Predictions(priors, OffsetCoder(), class_scores, (side, side), *codes)

    return build


@pytest.fixture(scope="session")
def assign():
    """The set of (face, stride, x, y) that a rule makes positive."""

    def run(rule, predictions, targets, **options):
        with torch.no_grad():
            matches = Assigner.create(Choice(type=rule, **options))(predictions.detached(), targets)
        priors = predictions.priors[matches.priors]
        rows = torch.cat([matches.faces[:, None], priors.strides, priors.centers], 1)
        return set(map(tuple, rows.long().tolist()))

    return run


@pytest.fixture(scope="session")
def cartoons(tmp_path_factory):
    return write_synthetic_wider(tmp_path_factory.mktemp("cartoons"), train=6, val=4)
