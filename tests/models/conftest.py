import pytest
import torch
from torch import nn

from faceyolo.config.model import ModelConfig
from faceyolo.config.reading import validate
from faceyolo.models.network import Network


@pytest.fixture
def build():
    """A network of these backbone rows, with a two-anchor Detect on the last one."""

    def build(*rows, **settings):
        values = {"anchors": [[4, 5, 8, 10]], "backbone": rows, "head": [[[-1], 1, "Detect", ["nc", "anchors"]]]}
        return Network(validate(ModelConfig, values | settings, "test"))

    return build


@pytest.fixture
def trained():
    """Give a network's BatchNorms and biases the uneven values that training leaves."""
    torch.manual_seed(0)

    @torch.no_grad()
    def trained(network):
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.running_var.uniform_(0.2, 0.6)
                module.running_mean.normal_(0, 0.2)
                module.weight.uniform_(0.5, 1.5)
            if getattr(module, "bias", None) is not None:
                module.bias.normal_(0, 0.2)
        return network.eval()

    return trained


@pytest.fixture
def small(build, trained):
    return lambda **settings: trained(build([-1, 1, "Conv", [8, 3, 2]], [-1, 1, "C3", [8]], **settings))


@pytest.fixture(scope="session")
def released(shared):
    return shared / "data" / "weights"
