"""Rewrites that make a model in the fast layout quicker on ONNX Runtime, without changing what it computes."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from faceyolo.inference.quantisation import quantise


def tune(model: onnx.ModelProto, calibration: Iterable[np.ndarray] | None = None) -> onnx.ModelProto:
    """The model with the input `pixels`, BGR uint8 [1, H, W, 3]; in int8, if given such canvases to calibrate on."""
    _fold_normalisation(model.graph)
    if calibration is not None:
        nothing_passes = np.array(1, np.float32)
        images = (canvas.transpose(2, 0, 1)[None].astype(np.float32) for canvas in calibration)
        model = quantise(model, ({"input": image, "conf": nothing_passes} for image in images), input_step=1)
    _take_pixels(model.graph)
    del model.graph.value_info[:]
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
    graph.node.insert(0, helper.make_node("Transpose", ["pixels"], ["planes"], "to_planes", perm=[0, 3, 1, 2]))
    _, _, height, width = (side.dim_param or side.dim_value for side in graph.input[0].type.tensor_type.shape.dim)
    graph.input[0].CopyFrom(helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, height, width, 3]))


def _redirect(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
