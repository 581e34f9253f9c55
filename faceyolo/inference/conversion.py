"""From a network to an ONNX model that is known to agree with it."""

import io
import warnings
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn

from faceyolo.geometry import Letterbox
from faceyolo.images import read_image
from faceyolo.inference.backend import ConversionError
from faceyolo.inference.graphs import FastGraph, RefinerGraph, RowsGraph, SparseGraph
from faceyolo.inference.onnx_backend import METADATA_KEY, REFINER_KEY, metadata_text, open_session
from faceyolo.inference.torch_backend import describe, network_input
from faceyolo.inference.tuning import tune_refiner
from faceyolo.models.fuse import fuse
from faceyolo.models.heads.face import FaceHead
from faceyolo.models.network import Network

OPSET = 18
TOLERANCE = 1e-3  # of the largest value in each column

Graph = FastGraph | RowsGraph | RefinerGraph
Example = tuple[torch.Tensor, ...]


def portrait() -> np.ndarray:
    """The public-domain photograph that matplotlib ships, found without the wait of importing it."""
    spec = find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    return read_image(Path(spec.origin).parent / "mpl-data" / "sample_data" / "grace_hopper.jpg")


def convert(network: Network, fast: bool = False, shape: tuple[int, int, int] | None = None) -> onnx.ModelProto:
    """The network with a float RGB input, checked against PyTorch on a photo.

    `shape` is a fixed batch, height and width. Without it the model takes any that the network does.
    """
    graph = (FastGraph if fast else RowsGraph)(fuse(network)).eval()
    exported = SparseGraph(graph.network).eval() if fast and type(network.head) is FaceHead else graph
    info, stride = describe(network), network.stride
    info = replace(info, reduces_itself=isinstance(graph, RowsGraph) and bool(graph.limit))
    axes = {} if shape or fast else {0: "batch"}
    traced: tuple[int, ...]
    checked: tuple[int, ...]
    if shape:
        info = replace(info, input_size=[shape[2], shape[1]])
        traced = checked = shape
    else:
        axes |= {} if info.input_size else {2: "height", 3: "width"}
        # Checking on another shape exposes any size that the exporter took for a constant.
        traced = (1 if fast else 2, *(info.input_size or (2 * stride, 3 * stride)))
        checked = (1 if fast else 3, *(info.input_size or (5 * stride, 4 * stride)))

    model = _converted(exported, graph, _example(traced, fast), _example(checked, fast), axes)
    extra = {REFINER_KEY: refiner_text(network)} if info.patch_side else {}
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata_text(info)} | extra)
    return model


def refiner_text(network: Network, calibration: Iterable[np.ndarray] | None = None) -> str:
    """The network's refiner as a file's metadata holds it; in int8, if given batches of patches to calibrate on."""
    assert network.refiner
    refiner = fuse(network.refiner)
    traced, checked = (_example((batch, refiner.side, refiner.side), fast=False) for batch in (2, 3))
    model = _converted(RefinerGraph(refiner).eval(), refiner, traced, checked, {0: "batch"})
    return b64encode(tune_refiner(model, refiner.side, calibration).SerializeToString()).decode()


def _converted(
    graph: Graph, reference: nn.Module, traced: Example, checked: Example, axes: dict[int, str]
) -> onnx.ModelProto:
    # Tracing takes a thirtieth of torch.export's time, but is deprecated and cannot follow every layer.
    for exporter in (_trace, _export):
        try:
            with warnings.catch_warnings(action="ignore"):
                model = _simplified(exporter(graph, traced, axes))
            _check(model, reference, checked)
        except Exception as error:  # neither exporter has an error type of its own
            reason = str(error).strip().partition("\n")[0]
        else:
            return model
    raise ConversionError(f"cannot convert the network to ONNX: {reason}")


def _example(shape: tuple[int, ...], fast: bool) -> Example:
    batch, height, width = shape
    photo = portrait()
    canvas = Letterbox.into((photo.shape[1], photo.shape[0]), (width, height)).apply(photo)
    canvases = np.stack([np.roll(canvas, 9 * index, axis=1) for index in range(batch)])
    images = network_input(torch.from_numpy(canvases)).contiguous()
    return (images, torch.tensor(-1.0)) if fast else (images,)


def _trace(graph: Graph, example: Example, axes: dict[int, str]) -> onnx.ModelProto:
    file = io.BytesIO()
    output_axes = ({0: "batch", 1: "priors"} if axes else {}) if isinstance(graph, RowsGraph) else {0: "faces"}
    torch.onnx.export(
        graph,
        example,
        file,  # type: ignore[arg-type]
        input_names=graph.inputs,
        output_names=graph.outputs,
        opset_version=OPSET,
        dynamo=False,
        dynamic_axes={"input": axes} | dict.fromkeys(graph.outputs, output_axes),
    )
    return onnx.load_from_string(file.getvalue())


def _export(graph: Graph, example: Example, axes: dict[int, str]) -> onnx.ModelProto:
    program = torch.onnx.export(
        graph,
        example,
        input_names=graph.inputs,
        output_names=graph.outputs,
        opset_version=OPSET,
        dynamo=True,
        dynamic_shapes=(axes, None)[: len(example)] if axes else None,
        verbose=False,
    )
    assert program is not None
    return program.model_proto


def _simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """With constants folded. At this level ONNX Runtime writes only standard operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "model.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    del model.opset_import[:], model.graph.value_info[:]
    model.opset_import.add(version=OPSET)
    for node in model.graph.node:  # the exporters note paths on this machine there
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    return model


@torch.no_grad()
def _check(model: onnx.ModelProto, reference: nn.Module, example: Example) -> None:
    feeds = {source.name: tensor.numpy() for source, tensor in zip(model.graph.input, example, strict=True)}
    outputs, expected = open_session(model.SerializeToString(), 1).run(None, feeds), reference(*example)
    # Labels are left out, since rounding may break a tie between classes either way.
    pairs = zip(outputs[1:], expected[1:], strict=True) if len(outputs) > 1 else [(outputs[0], expected)]
    for found, wanted in pairs:
        if found.shape != wanted.shape:
            raise ConversionError(f"it gives shape {list(found.shape)} where PyTorch gives {list(wanted.shape)}")
        errors = np.abs(found - wanted.numpy())
        scale = np.abs(wanted.numpy()).max(axis=tuple(range(max(found.ndim - 1, 1))), initial=1)
        if not (errors <= TOLERANCE * scale).all():
            raise ConversionError(f"it differs from PyTorch on a photo by {errors.max():.3g}")
