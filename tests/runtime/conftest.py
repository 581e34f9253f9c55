import cv2
import pytest
import torch

from faceyolo import FaceDetector, create_model
from faceyolo.inference.conversion import portrait
from faceyolo.inference.torch_backend import network_input
from faceyolo.models.checkpoint import save_checkpoint


@pytest.fixture(scope="session")
def photo():
    return portrait()


@pytest.fixture(scope="session")
def released(shared):
    return shared / "data" / "weights" / "yolov5n-0.5.pt"


@pytest.fixture(scope="session")
def detector(released):
    return FaceDetector(released, img_size=320, device="cpu")


@pytest.fixture(scope="session")
def untrained(photo):
    """Builds narrow networks whose outputs vary with the picture, as those of a fresh one in eval mode hardly do."""

    def build(name="faceyolo-n", **changes):
        torch.manual_seed(0)
        network = create_model(name, **{"width_multiple": 0.25, "depth_multiple": 0.33} | changes)
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight.data.fill_(0.3)  # at 1, a deep random network magnifies rounding errors
        side = network.config.input_size or 512
        with torch.no_grad():
            network(network_input(torch.from_numpy(cv2.resize(photo[:512], (side, side))[None])))
        return network.eval()

    return build


@pytest.fixture
def checkpoint(untrained, tmp_path):
    save_checkpoint(path := tmp_path / "small.pt", untrained())
    return path


@pytest.fixture(scope="session")
def assert_same():
    def check(found, expected, pixels=0.02):
        assert len(found) == len(expected)
        assert found.scores == pytest.approx(expected.scores, abs=1e-4)
        assert found.boxes == pytest.approx(expected.boxes, abs=pixels)
        assert found.landmarks == pytest.approx(expected.landmarks, abs=pixels)
        # Among an untrained network's thousand priors, two classes can tie to within rounding.
        assert (found.labels != expected.labels).sum() <= len(found) // 300 and found.names == expected.names

    return check
