"""Static int8 for ONNX Runtime, safe from saturation on every CPU."""

from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QDQQuantizer, QuantType, create_calibrator
from onnxruntime.quantization.calibrate import TensorData, TensorsData

QUANTISED_OPERATORS = ["Conv", "Relu", "LeakyRelu", "Sigmoid", "Mul", "Add", "Resize", "Concat", "Split", "MaxPool"]
TO_CHANNELS_LAST, TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


class _Reader(CalibrationDataReader):
    def __init__(self, feeds: Iterable[dict[str, np.ndarray]]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def weight_steps(weights: np.ndarray) -> np.ndarray:
    """The finest step for each output channel at which no two weights of one sign add up to more than 128 steps.

    Without VNNI, x86 adds pairs of uint8 × int8 products in 16 bits, which hold 255 × 128. The usual cure, 7-bit
    weights, is up to twice as coarse when one weight towers over the rest, as a folded shortcut does.
    """
    ordered = np.sort(weights.reshape(len(weights), -1), axis=1)
    reach = np.maximum(ordered[:, -2:].clip(min=0).sum(axis=1), -ordered[:, :2].clip(max=0).sum(axis=1))
    return np.maximum(reach / 126, 1e-8).astype(np.float32)  # rounding may add a step to each


def weight_levels(weights: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Whole numbers of steps that keep each spatial kernel's sum: neighbouring inputs are alike, so errors cancel."""
    exact = weights.reshape(*weights.shape[:2], -1) / steps[:, None, None]
    floors = np.floor(exact)
    ranks = (floors - exact).argsort(axis=2).argsort(axis=2)  # 0 for the largest remainder
    return (floors + (ranks < (exact - floors).sum(axis=2, keepdims=True).round())).reshape(weights.shape)


def trunk(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes that lead to a convolution. The rest, output layers and decoding, need more than 256 levels."""
    cells: set[str] = set()  # maps with channels last, whose product with a matrix is a 1 × 1 convolution
    for node in graph.node:
        turns = node.op_type == "Transpose" and onnx.helper.get_node_attr_value(node, "perm") == TO_CHANNELS_LAST
        if turns or (node.op_type in ("Flatten", "Reshape") and node.input[0] in cells):
            cells.update(node.output)
    nodes = []
    needed: set[str] = set()
    for node in reversed(graph.node):
        if leads_on := not needed.isdisjoint(node.output):
            nodes.append(node)
        convolves = node.op_type == "Conv" or (node.op_type == "Gemm" and node.input[0] in cells)
        if (leads_on or convolves) and node.op_type != "Shape":
            needed.update(node.input)
    return nodes


def quantise(model: onnx.ModelProto, feeds: Iterable[dict[str, np.ndarray]], input_step: float) -> onnx.ModelProto:
    """The model with an int8 trunk, whose activation ranges are those seen on `feeds`."""
    model = deepcopy(model)
    nodes = [node for node in trunk(model.graph) if node.op_type in QUANTISED_OPERATORS]
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    overrides = {"input": [{"scale": np.array(input_step, np.float32), "zero_point": np.array(0, np.uint8)}]}
    for name in {node.input[1] for node in nodes if node.op_type == "Conv"}:
        kernel = numpy_helper.to_array(weights[name])
        steps = weight_steps(kernel)
        weights[name].CopyFrom(numpy_helper.from_array(weight_levels(kernel, steps) * steps[:, None, None, None], name))
        overrides[name] = [{"axis": 0, "scale": np.array(step), "zero_point": np.array(0, np.int8)} for step in steps]
    ranges = _activation_ranges(model, feeds)
    quantiser = QDQQuantizer(
        onnx.shape_inference.infer_shapes(model),
        per_channel=True,
        reduce_range=False,
        weight_qType=QuantType.QInt8,
        activation_qType=QuantType.QUInt8,
        tensors_range=ranges,
        nodes_to_quantize=[node.name for node in nodes],
        nodes_to_exclude=[],
        op_types_to_quantize=QUANTISED_OPERATORS,
        extra_options={"TensorQuantOverrides": overrides},
    )
    quantiser.quantize_model()
    quantiser.model.topological_sort()
    return quantiser.model.model


def _activation_ranges(model: onnx.ModelProto, feeds: Iterable[dict[str, np.ndarray]]) -> TensorsData:
    """Runs of one layer share a range: a reduced copy meets too few faces in calibration to set its own."""
    with TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder) / "float.onnx")
        calibrator = create_calibrator(source, QUANTISED_OPERATORS, augmented_model_path=f"{folder}/observed.onnx")
        calibrator.collect_data(_Reader(feeds))
        ranges = calibrator.compute_data()
    for names in _runs_of_each_layer(model.graph):
        if seen := {name: ranges[name].range_value for name in names if name in ranges}:
            lows, highs = zip(*seen.values(), strict=True)
            for name in seen:
                ranges[name] = TensorData(lowest=min(lows), highest=max(highs))
    return ranges


def _runs_of_each_layer(graph: onnx.GraphProto) -> list[list[str]]:
    """Tensors, in groups that come from the same convolution weights by the same operators."""
    groups: dict[tuple[object, ...], list[str]] = {}
    first_of: dict[str, str] = {}
    for node in graph.node:
        sources = node.input[1:2] if node.op_type == "Conv" else [first_of.get(name) for name in node.input]
        if any(sources) and node.op_type != "Shape":
            for position, name in enumerate(node.output):
                group = groups.setdefault((node.op_type, position, *sources), [])
                group.append(name)
                first_of[name] = group[0]
    return list(groups.values())
