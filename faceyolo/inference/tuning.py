"""Rewrites that make a model in the fast layout quicker on ONNX Runtime, without changing what it computes."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from faceyolo.inference.quantisation import quantise

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def tune(model: onnx.ModelProto, calibration: Iterable[np.ndarray] | None = None) -> onnx.ModelProto:
    """The model with the input `pixels`, BGR uint8 [1, H, W, 3]; in int8, if given such canvases to calibrate on."""
    _fold_normalisation(model.graph)
    if calibration is not None:
        nothing_passes = np.array(1, np.float32)
        images = (canvas.transpose(2, 0, 1)[None].astype(np.float32) for canvas in calibration)
        model = quantise(model, ({"input": image, "conf": nothing_passes} for image in images), input_step=1)
        _upsample_by_copying(model.graph)
    _take_pixels(model.graph)
    del model.graph.value_info[:]
    used = {name for node in model.graph.node for name in node.input}
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name not in used]:
        model.graph.initializer.remove(tensor)
    return model


def _fold_normalisation(graph: onnx.GraphProto) -> None:
    """Make `input` BGR from 0 to 255, at no cost where the network starts with a plain convolution."""
    mixer = np.eye(3, dtype=np.float32)[::-1] / 255
    weights = {tensor.name: tensor for tensor in graph.initializer}
    readers = [node for node in graph.node if "input" in node.input and node.op_type != "Shape"]
    if [node.op_type for node in readers] == ["Conv"] and (kernel := weights[readers[0].input[1]]).dims[1] == 3:
        kernel.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(kernel)[:, ::-1] / 255, kernel.name))
    else:
        _redirect(graph, "input", "rgb")
        graph.initializer.append(numpy_helper.from_array(mixer[..., None, None], "mixer"))
        graph.node.insert(0, helper.make_node("Conv", ["input", "mixer"], ["rgb"], "to_rgb"))


def _take_pixels(graph: onnx.GraphProto) -> None:
    quantisers = [node for node in graph.node if node.op_type == "QuantizeLinear" and node.input[0] == "input"]
    if quantisers:
        # In steps of 1 the quantised input is the picture itself. Int8 convolutions then cancel the Transpose.
        graph.node.remove(quantisers[0])
        _redirect(graph, quantisers[0].output[0], "planes")
        _redirect(graph, "input", "planes")
    else:
        graph.node.insert(0, helper.make_node("Cast", ["planes"], ["input"], "to_float", to=TensorProto.FLOAT))
    graph.node.insert(0, helper.make_node("Transpose", ["pixels"], ["planes"], "to_planes", perm=TO_CHANNELS_FIRST))
    _, _, height, width = (side.dim_param or side.dim_value for side in graph.input[0].type.tensor_type.shape.dim)
    graph.input[0].CopyFrom(helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, height, width, 3]))


def _upsample_by_copying(graph: onnx.GraphProto) -> None:
    """Double int8 maps by copying whole pixels and rows; with channels last, Resize looks up every single byte."""
    makers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    sides = {value.name: value.type.tensor_type.shape.dim for value in graph.value_info}
    for last in list(graph.node):
        resize = makers.get(last.input[0])
        if last.op_type != "QuantizeLinear" or resize is None or resize.op_type != "Resize":
            continue
        first, scales = makers[resize.input[0]], constants.get(resize.input[2])
        doubles = scales is not None and numpy_helper.to_array(scales).tolist() == [1, 1, 2, 2]
        if doubles and helper.get_node_attr_value(resize, "mode") == b"nearest" and first.input[1:] == last.input[1:]:
            name, channels = resize.name, sides[resize.output[0]][1].dim_value
            graph.initializer.append(numpy_helper.from_array(np.array([1, -1, 0, channels]), f"{name}/shape"))
            nodes = [
                helper.make_node("Transpose", first.input[:1], [f"{name}/small"], perm=TO_CHANNELS_LAST),
                helper.make_node("Concat", [f"{name}/small"] * 2, [f"{name}/wide"], axis=3),
                helper.make_node("Concat", [f"{name}/wide"] * 2, [f"{name}/row_pairs"], axis=2),
                helper.make_node("Reshape", [f"{name}/row_pairs", f"{name}/shape"], [f"{name}/large"]),
                helper.make_node("Transpose", [f"{name}/large"], last.output, perm=TO_CHANNELS_FIRST),
            ]
            position = list(graph.node).index(last)
            for node in reversed(nodes):
                graph.node.insert(position, node)
            graph.node.remove(resize)
            graph.node.remove(last)


def _redirect(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
