"""Rewrites that make a fast layout or a refiner quicker on ONNX Runtime, without changing what it computes."""

import json
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from faceyolo.inference.onnx_backend import METADATA_KEY
from faceyolo.inference.quantisation import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, quantise


def tune(model: onnx.ModelProto, calibration: Iterable[np.ndarray] | None = None) -> onnx.ModelProto:
    """The model with the input `pixels`, BGR uint8 [1, H, W, 3]; in int8, if given such canvases to calibrate on."""
    stride = next(json.loads(entry.value)["stride"] for entry in model.metadata_props if entry.key == METADATA_KEY)
    batches = None if calibration is None else (canvas[None] for canvas in calibration)
    return _tuned(model, "pixels", stride, batches, conf=np.array(1, np.float32))  # nothing need pass


def tune_refiner(model: onnx.ModelProto, side: int, calibration: Iterable[np.ndarray] | None = None) -> onnx.ModelProto:
    """The model with the input `patches`, BGR uint8 [N, side, side, 3]; in int8, if given such batches."""
    return _tuned(model, "patches", side, calibration)


def _tuned(
    model: onnx.ModelProto, name: str, width_step: int, batches: Iterable[np.ndarray] | None, **other_inputs: np.ndarray
) -> onnx.ModelProto:
    _fold_normalisation(model.graph)
    if batches is not None:
        feeds = ({"input": batch.transpose(TO_CHANNELS_FIRST).astype(np.float32)} | other_inputs for batch in batches)
        model = quantise(model, feeds, input_step=1)
        _upsample_by_copying(model.graph)
        _measure_before_dequantising(model.graph)
    _take_pixels(model.graph, name)
    if batches is not None and width_step % 4 == 0:
        _read_pixels_in_fours(model.graph)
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


def _take_pixels(graph: onnx.GraphProto, name: str) -> None:
    quantisers = [node for node in graph.node if node.op_type == "QuantizeLinear" and node.input[0] == "input"]
    if quantisers:
        # In steps of 1 the quantised input is the picture itself. Int8 convolutions then cancel the Transpose.
        graph.node.remove(quantisers[0])
        _redirect(graph, quantisers[0].output[0], "planes")
        _redirect(graph, "input", "planes")
    else:
        graph.node.insert(0, helper.make_node("Cast", ["planes"], ["input"], "to_float", to=TensorProto.FLOAT))
    graph.node.insert(0, helper.make_node("Transpose", [name], ["planes"], "to_planes", perm=TO_CHANNELS_FIRST))
    batch, _, height, width = (side.dim_param or side.dim_value for side in graph.input[0].type.tensor_type.shape.dim)
    graph.input[0].CopyFrom(helper.make_tensor_value_info(name, TensorProto.UINT8, [batch, height, width, 3]))


def _read_pixels_in_fours(graph: onnx.GraphProto) -> None:
    """Halve the time of an int8 stem of 3 × 3 at stride 2, whose three input channels miss the fast kernels.

    In memory four pixels in a row are one pixel of 12 channels, and two results in a row are one of twice the width.
    """
    makers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def readers(name: str) -> list[onnx.NodeProto]:
        return [node for node in graph.node if name in node.input]

    chain: list[onnx.NodeProto] = []
    for kind in ("DequantizeLinear", "Conv", "QuantizeLinear"):
        following = readers(chain[-1].output[0] if chain else "planes")
        if [node.op_type for node in following] != [kind]:
            return
        chain += following
    first, conv, last = chain
    options = {item.name: helper.get_attribute_value(item) for item in conv.attribute}
    wanted = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "group": 1}
    if not wanted.items() <= options.items():
        return

    for dequantiser in (makers[name] for name in conv.input[1:]):  # of the weights and the bias
        for position, name in enumerate(dequantiser.input):
            values = numpy_helper.to_array(constants[name])
            if values.ndim == 4:
                channels, wide = len(values), np.zeros((2, len(values), 3, 8, 3), values.dtype)
                wide[0, :, :, 3:6] = wide[1, :, :, 5:8] = values.transpose(0, 2, 3, 1)
                values = wide.reshape(2 * channels, 3, 2, 12).transpose(0, 3, 1, 2)
            elif values.size > 1:
                values = np.tile(values, 2)
            dequantiser.input[position] = f"{name}/paired"
            graph.initializer.append(numpy_helper.from_array(values, f"{name}/paired"))
    conv.CopyFrom(helper.make_node("Conv", conv.input, conv.output, conv.name, strides=[2, 1], pads=[1, 1, 1, 0]))

    first.input[0], result, last.output[0] = "fours", last.output[0], "pairs"
    after = list(graph.node).index(last) + 1
    for position, source, target, width in ((after, "pairs", result, channels), (1, "planes", "fours", 12)):
        graph.initializer.append(numpy_helper.from_array(np.array([0, 0, -1, width]), f"{source}/shape"))
        for node in (
            helper.make_node("Transpose", [f"{source}/regrouped"], [target], perm=TO_CHANNELS_FIRST),
            helper.make_node("Reshape", [f"{source}/last", f"{source}/shape"], [f"{source}/regrouped"]),
            helper.make_node("Transpose", [source], [f"{source}/last"], perm=TO_CHANNELS_LAST),
        ):
            graph.node.insert(position, node)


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


def _measure_before_dequantising(graph: onnx.GraphProto) -> None:
    """ONNX Runtime dequantises a map once for each reader, even one that only wants its shape."""
    sources = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    for node in graph.node:
        if node.op_type == "Shape":
            node.input[0] = sources.get(node.input[0], node.input[0])


def _redirect(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
