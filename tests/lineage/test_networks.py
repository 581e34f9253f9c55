import math
from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from torch import nn

from faceyolo.errors import InputError
from faceyolo.models.blocks import Passthrough
from faceyolo.models.fuse import fuse
from faceyolo.models.heads.transformer import Layer, sine_positions
from faceyolo.models.network import create_model


def full_size(name, classes, side):
    # torch cannot say whether the meta device is in mixed precision.
    with torch.device("meta"), patch("torch.is_autocast_enabled", return_value=False):
        network = create_model(name, nc=classes, landmarks=0)
        return network, network(torch.empty(2, 3, side, side))


def count(network, kind=None):
    if kind:
        return sum(isinstance(module, kind) for module in network.modules())
    return sum(weight.numel() for weight in network.parameters())


def grids(predictions):
    return [(level.rows, level.columns, level.anchors) for level in predictions.priors.levels]


def test_yolov1_has_the_papers_shape():
    network, predictions = full_size("yolov1", 20, 448)
    assert (count(network, nn.Conv2d), count(network, nn.Linear)) == (24, 2)
    assert network.head.output.out_features == 7 * 7 * 30
    assert predictions.scores.shape == (2, 98, 20)


def test_yolov2_has_the_papers_shape():
    network, predictions = full_size("yolov2", 20, 416)
    assert grids(predictions) == [(13, 13, 5)]
    assert network.head.m[0].out_channels == 5 * 25
    assert count(network, nn.Conv2d) == 18 + 5  # Darknet-19 without its classifier, then the detector


def test_yolov3_has_the_papers_shape():
    network, predictions = full_size("yolov3", 80, 416)
    assert grids(predictions) == [(52, 52, 3), (26, 26, 3), (13, 13, 3)]
    assert [layer.out_channels for layer in network.head.m] == [3 * 85] * 3
    assert count(network) == 61_949_149


def test_detr_has_the_papers_shape():
    network, predictions = full_size("detr", 91, 320)
    assert predictions.scores.shape == (2, 100, 91)
    assert len(predictions.earlier) == 5
    # The authors train 41,302,368; they freeze BatchNorm and the layers up to stride 4.
    trained = list(network.model)[3:]
    modules = [module for row in trained for module in row.modules() if not isinstance(module, nn.BatchNorm2d)]
    assert sum(weight.numel() for module in modules for weight in module.parameters(recurse=False)) == 41_302_368


def test_yolov1_decodes_roots_and_shares_a_cells_classes(narrow):
    predictions = narrow("yolov1", nc=3)(torch.rand(1, 3, 128, 128))
    codes = torch.tensor([0.25, 0.5, 0.5, -0.25]).expand(1, 8, 4)
    assert replace(predictions, box_codes=codes).boxes[0, 1].tolist() == [64, 28, 96, 36]  # 32 x 8 at (80, 32)
    assert torch.equal(predictions.class_logits[:, :4], predictions.class_logits[:, 4:])


def test_darknet_decodes_a_sigmoid_offset_and_an_exponential_size(narrow):
    predictions = narrow("yolov2", anchors=[[20, 30]])(torch.rand(1, 3, 64, 416))
    codes = torch.tensor([math.log(0.6 / 0.4), 0, math.log(2), 0]).expand(1, 26, 4)
    x = 9.6 * 32
    assert replace(predictions, box_codes=codes).boxes[0, 9].tolist() == pytest.approx([x - 20, 1, x + 20, 31])


@pytest.mark.parametrize("name, score", [("yolov2", 0.5), ("yolov3", 1)])
def test_only_yolov3_lets_a_box_have_two_labels(narrow, name, score):
    predictions = narrow(name, nc=2)(torch.rand(1, 3, 64, 64))
    sure = {key: torch.full_like(getattr(predictions, key), 30) for key in ("class_logits", "quality_logits")}
    assert replace(predictions, **sure).scores[0, 0].tolist() == [score, score]


def test_passthrough_keeps_every_value():
    moved = Passthrough(1)(torch.arange(8.0).view(1, 1, 2, 4))
    assert moved[0, :, 0].T.tolist() == [[0, 1, 4, 5], [2, 3, 6, 7]]


def test_without_positions_a_decoder_layer_equals_torchs():
    ours, theirs = Layer(16, 4, 32, 0, decodes=True), nn.TransformerDecoderLayer(16, 4, 32, 0, batch_first=True)
    theirs.self_attn, theirs.multihead_attn = ours.to_self.read, ours.to_picture.read
    theirs.linear1, theirs.linear2 = ours.feed[0], ours.feed[-1]
    tokens, picture, nowhere = torch.randn(2, 3, 16), torch.randn(2, 5, 16), torch.zeros(16)
    torch.testing.assert_close(ours(tokens, nowhere, picture, nowhere), theirs(tokens, picture))


def test_positions_are_sines_of_y_then_x():
    slow = math.pi / 100
    expected = [0, -1, math.sin(slow), math.cos(slow), 1, 0, math.sin(slow / 2), math.cos(slow / 2)]
    assert sine_positions(torch.tensor([[0.25, 0.5]]), 8)[0].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["yolov1", "yolov2", "yolov3", "detr"])
def test_boxes_only_in_mixed_precision_and_fused(narrow, name):
    network, images = narrow(name, landmarks=0).eval(), torch.rand(1, 3, 128, 128)
    exact = network(images)
    assert exact.landmarks.shape[2:] == (0, 2)
    torch.testing.assert_close(fuse(network)(images).boxes, exact.boxes, atol=0.01, rtol=0)
    with torch.autocast("cpu", torch.bfloat16):
        rough = network(images)
    assert rough.boxes.dtype == rough.scores.dtype == torch.float32
    assert torch.equal(rough.priors.centers, exact.priors.centers)


@pytest.mark.parametrize("size", [None, 100])
def test_yolov1_needs_a_size_that_its_stride_divides(narrow, size):
    with pytest.raises(InputError, match="`input_size` must be a multiple of 64"):
        narrow("yolov1", input_size=size)
