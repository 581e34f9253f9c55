import io
import warnings

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from faceyolo.models.blocks import BLOCKS, SPP, SPPF, BottleneckCSP, Focus, RepConv, ShuffleV2Block
from faceyolo.models.fuse import fuse

ROWS = [
    [-1, 1, "Conv", [16, 6, 2, 2]],
    [-1, 1, "Conv", [16, 3, 1, None, 4, False]],
    [-1, 1, "DWConv", [24, 5, 2]],
    [-1, 2, "RepConv", [16]],
    [-1, 1, "RepConv", [16, 5]],
    [-1, 1, "RepConv", [16, 3, 2]],
    [-1, 1, "Focus", [8, 3]],
    [-1, 1, "StemBlock", [8, 3, 2]],
    [-1, 2, "Bottleneck", [8]],
    [-1, 2, "BottleneckCSP", [8]],
    [-1, 2, "C3", [8]],
    [-1, 1, "SPP", [8, [3, 5, 7]]],
    [-1, 1, "SPPF", [8, 5]],
    [-1, 1, "ShuffleV2Block", [16, 1]],
    [-1, 1, "ShuffleV2Block", [24, 2]],
    [-1, 1, "BlazeBlock", [16]],
    [-1, 1, "BlazeBlock", [24, None, 2]],
    [-1, 1, "DoubleBlazeBlock", [24, 4, 2]],
    [-1, 1, "Passthrough", []],
    [-1, 1, "ResNetBlock", [32, 2]],
    [[0, 1], 1, "Concat", [1]],
    [[0, 1, 0], 1, "Add", []],
    [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
    [-1, 1, "nn.MaxPool2d", [3, 2, 1]],
]


def test_every_block_has_a_case():
    assert {row[2] for row in ROWS} == set(BLOCKS)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[2])
def test_block_has_its_stated_shape_keeps_channels_last_and_fuses(build, trained, row):
    network = trained(build([-1, 1, "Conv", [16, 3, 2]], [-1, 1, "Conv", [16]], row, activation="leaky"))
    images = torch.rand(2, 3, 16, 32)
    expected = network(images).box_codes

    fused = fuse(network)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in fused.modules())
    torch.testing.assert_close(fused(images).box_codes, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(fuse(fused)(images).box_codes, expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(network(images).box_codes, expected)

    outputs = []
    network.model[2].register_forward_hook(lambda _, __, result: outputs.append(result))
    codes = network.to(memory_format=torch.channels_last)(images.to(memory_format=torch.channels_last)).box_codes
    torch.testing.assert_close(codes, expected, atol=1e-4, rtol=1e-4)
    stride = network.model.strides[2]
    assert outputs[0].shape[2:] == (16 // stride, 32 // stride)
    assert outputs[0].is_contiguous(memory_format=torch.channels_last)
    codes.sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())


def test_repconv_adds_its_input_before_the_activation():
    block = RepConv(2, 2, activation="relu").eval()
    nn.init.zeros_(block.conv.weight)
    nn.init.constant_(block.bn.bias, 1)
    features = torch.tensor([-3.0, 2.0]).view(1, 2, 1, 1)
    assert block(features).flatten().tolist() == [0, 3]
    assert fuse(block)(features).flatten().tolist() == [0, 3]


def test_focus_takes_rows_before_columns():
    block = Focus(1, 8, activation="silu")
    block.conv = nn.Identity()
    assert block(torch.tensor([[[[1, 2], [3, 4]]]])).flatten().tolist() == [1, 3, 2, 4]


@pytest.mark.parametrize(
    ("kind", "argument", "kernels"),
    [(SPP, (3, 5, 7), (3, 5, 7)), (SPP, (7, 3, 3), (7, 3, 3)), (SPPF, 5, (5, 9, 13))],
)
def test_pyramids_equal_separate_pools(kind, argument, kernels):
    block = kind(2, 8, argument, activation="silu")
    block.cv1 = block.cv2 = nn.Identity()
    features = torch.randn(1, 1, 20, 17)
    pools = [functional.max_pool2d(features, kernel, 1, kernel // 2) for kernel in kernels]
    assert torch.equal(block(features), torch.cat([features, *pools], 1))


def test_bottleneck_csp_puts_the_deep_path_first():
    block = BottleneckCSP(1, 2, activation="silu")
    block.cv1 = block.m = block.bn = block.cv4 = nn.Identity()
    nn.init.constant_(block.cv3.weight, 2)
    nn.init.constant_(block.cv2.weight, -3)
    assert block(torch.ones(1, 1, 1, 1)).flatten().tolist() == pytest.approx([2, -0.3])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_shuffle_interleaves(layout):
    block = ShuffleV2Block(6, 6, 1, activation="silu")
    block.branch2 = nn.Identity()
    features = torch.arange(6.0).view(1, 6, 1, 1).repeat(1, 1, 2, 2).to(memory_format=layout)
    assert block(features)[0, :, 1, 0].tolist() == [0, 3, 1, 4, 2, 5]


def test_shuffle_exports_without_shape_arithmetic(trained):
    block, features, file = (
        fuse(trained(ShuffleV2Block(8, 8, 1, activation="relu"))),
        torch.rand(1, 8, 4, 4),
        io.BytesIO(),
    )
    with warnings.catch_warnings(action="ignore"):
        torch.testing.assert_close(torch.jit.trace(block, features)(features), block(features))
        torch.onnx.export(block, (features,), file, dynamo=False, input_names=["x"], dynamic_axes={"x": [0, 2, 3]})
    operations = {node.op_type for node in onnx.load_from_string(file.getvalue()).graph.node}
    assert operations <= {"Constant", "Split", "Conv", "Relu", "Concat", "Gather"}
