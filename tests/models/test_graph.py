import weakref

import pytest
import torch
from torch import nn

from faceyolo.errors import InputError
from faceyolo.models.network import create_model

STEM = [-1, 1, "Conv", [8, 3, 2]]
PUBLISHED = {
    "yolov5n-0.5": (447_456, 32),
    "yolov5n": (1_725_744, 32),
    "yolov5s": (7_074_640, 32),
    "yolov5m": (21_063_024, 32),
    "yolov5l": (46_626_832, 32),
    "yolov5n6": (2_548_832, 64),
    "yolov5s6": (12_386_176, 64),
    "yolov5m6": (35_484_960, 64),
    "yolov5l6": (76_674_112, 64),
    "blazeface": (181_736, 16),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameter_count_and_stride(name):
    with torch.device("meta"):
        network = create_model(name)
    assert (sum(weight.numel() for weight in network.parameters()), network.stride) == PUBLISHED[name]


def test_yaml_in_yolov5_style_builds(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "nc: 2\ndepth_multiple: 0.33\nwidth_multiple: 0.25\nanchors:\n  - [4,5, 8,10]\n  - [20,30, 40,50]\n"
        "backbone:\n  [[-1, 1, Focus, [40, 3]], [-1, 9, BottleneckCSP, [64]], [-1, 1, Conv, [64, 6, 2, 2]],\n"
        "   [-1, 1, SPP, [64, [5, 9, 13]]], [-1, 6, Bottleneck, [32, False]]]\n"
        "head:\n  [[-1, 1, nn.Upsample, [None, 2, 'nearest']], [[-1, 1], 1, Concat, [1]],\n"
        "   [[6, 4], 1, Detect, [nc, anchors]]]\n"
    )
    network = create_model(path)
    tensors = network.state_dict()
    assert tensors["model.0.conv.conv.weight"].shape == (16, 12, 3, 3)  # 40 / 4 rounds up to 16
    assert len(network.model[1].m) == 3
    assert tensors["model.4.1.cv1.conv.weight"].shape == (4, 8, 1, 1)
    assert network.model.strides == [2, 2, 4, 4, 4, 2, 2]
    assert network(torch.rand(1, 3, 8, 16)).class_logits.shape == (1, 2 * (4 * 8 + 2 * 4), 2)


def test_outputs_are_dropped_after_their_last_reader(build):
    network = build(STEM, [-1, 1, "Conv", [8]], [-1, 1, "Conv", [8]], [[-1, 0], 1, "Add", []], [-1, 1, "Conv", [8]])
    outputs, alive = [], []
    for row in list(network.model)[:-1]:
        row.register_forward_pre_hook(
            lambda *_: alive.append([i for i, ref in enumerate(outputs) if ref() is not None])
        )
        row.register_forward_hook(lambda _, __, result: outputs.append(weakref.ref(result)))
    with torch.no_grad():
        network(torch.rand(1, 3, 8, 8))
    assert alive == [[], [0], [0, 1], [0, 2], [3]]


@pytest.mark.parametrize(("name", "kind"), [("silu", nn.SiLU), ("relu", nn.ReLU), ("leaky", nn.LeakyReLU)])
def test_activation_reaches_every_block(build, name, kind):
    rows = [["StemBlock", [8]], ["C3", [8]], ["ShuffleV2Block", [8, 2]], ["DoubleBlazeBlock", [8]], ["SPPF", [8]]]
    network = build(*([-1, 1, *row] for row in rows), activation=name)
    assert {type(module) for module in network.modules()} & {nn.SiLU, nn.ReLU, nn.LeakyReLU} == {kind}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([-1, 1, "Conc", [8]], "did you mean 'Con"),
        ([-1, 1, "c3", [8]], "did you mean 'C3'"),
        ([-1, 1, "Upsample", []], "did you mean 'nn.Upsample'"),
        ([-1, 1, "print('ran')", []], "unknown module"),
        ([-1, 1, "Conv", ["4 * 2"]], "out: Input should be a valid integer"),
        ([-1, 1, "Conv", []], r"0 args, but takes \[out, kernel=1"),
        ([-1, 1, "Add", [1]], "1 args"),
        ([-1, 1, "Conv", [0]], "out: .* greater than"),
        ([-1, 1, "Conv", [10**9]], "out: .* less than"),
        ([-1, 1, "Conv", [8, 2, 2]], "use a padding of 0"),
        ([-1, 1, "Conv", [8, 4]], "use an odd kernel"),
        ([-1, 1, "Conv", [8, 3, 1, None, 3]], "3 groups"),
        ([-1, 1, "Conv", [8, 3, 1, None, 1, 2]], "activated"),
        ([-1, 1, "C3", [8, True, 1, 0.01]], "no channels"),
        ([-1, 1, "SPP", [8, [3, 4]]], "odd kernel"),
        ([-1, 1, "ShuffleV2Block", [8, 1]], "takes 16 channels and gives 8"),
        ([-1, 1, "BlazeBlock", [8]], "takes 16 channels and gives 8"),
        ([2, 1, "Conv", [8]], "rows before it"),
        ([-9, 1, "Conv", [8]], "rows before it"),
        ([[], 1, "Concat", []], "rows before it"),
        ([[0, 1], 1, "Conv", [8]], "one source"),
        ([[0, 1], 1, "Concat", [1]], r"strides \[2, 4\]"),
        ([[1, 1], 1, "Concat", [2]], "dimension"),
        ([[1, 1], 2, "Concat", [1]], "cannot be repeated"),
        ([-1, 1, "nn.Upsample", [None, 8]], "stride would be 1/2"),
        ([-1, 20, "nn.MaxPool2d", [2]], "stride would be 2048"),
        ([[1] * 2000, 1, "Concat", []], "32,000 channels"),
        ([-1, 1, "Detect", ["nc", "anchors"]], "must be a head"),
    ],
)
def test_wrong_row_is_named(build, row, message):
    with pytest.raises(InputError, match=f"row 2 .*{message}"):
        build(STEM, [-1, 1, "Conv", [16, 3, 2]], row)


def test_add_needs_equal_widths(build):
    with pytest.raises(InputError, match=r"row 2 .*\[8, 16\] channels"):
        build(STEM, [-1, 1, "Conv", [16]], [[0, 1], 1, "Add", []])


def test_last_row_must_be_a_head(build):
    with pytest.raises(InputError, match=r"row 1 .*must be a head"):
        build(STEM, head=[STEM])


def test_huge_models_are_refused_without_being_allocated(build):
    with pytest.raises(InputError, match="parameters; the limit"):
        build(STEM, [-1, 2, "Conv", [16_384, 63]])  # four terabytes
    with pytest.raises(InputError, match="blocks after repeats; the limit"):
        build([-1, 100, "C3", [8]], depth_multiple=16)
