"""Writing ONNX files, and measuring what int8 costs."""

import os
import sys
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from tqdm import tqdm

from faceyolo.data.records import Dataset
from faceyolo.errors import InputError
from faceyolo.evaluation import SCORING_CONF
from faceyolo.evaluation.metrics import score_detections
from faceyolo.evaluation.prediction_files import named_rows
from faceyolo.evaluation.widerface import load_ground_truth, score_widerface
from faceyolo.faces import Faces
from faceyolo.files import replacing
from faceyolo.geometry import Letterbox
from faceyolo.images import read_image
from faceyolo.inference.backend import ConversionError
from faceyolo.inference.conversion import portrait
from faceyolo.inference.detector import FaceDetector
from faceyolo.inference.onnx_backend import METADATA_KEY, OnnxBackend, rows_input
from faceyolo.inference.quantisation import quantise
from faceyolo.inference.torch_backend import TorchBackend
from faceyolo.inference.tuning import tune
from faceyolo.models.network import Network

CALIBRATION_IMAGES = 128


def check_target(target: Path, weights: Path, fast: bool) -> None:
    """Refuse to replace anything but an earlier export of the same layout."""
    if not os.path.lexists(target):
        return
    if target.is_file() and not target.is_symlink() and not target.samefile(weights):
        try:
            earlier = onnx.load(target, format="protobuf", load_external_data=False)
        except DecodeError:
            earlier = onnx.ModelProto()
        if any(entry.key == METADATA_KEY for entry in earlier.metadata_props):
            if (len(earlier.graph.input) > 1) == fast:
                return
            raise InputError(f"{target} was exported in the other layout; move it away or choose another --output")
    raise InputError(f"{target} exists and is not an earlier export; move it away or choose another --output")


def save(model: onnx.ModelProto, target: Path) -> None:
    with replacing(target) as temporary:
        temporary.write_bytes(model.SerializeToString())


def checked_fast(model: onnx.ModelProto, network: Network) -> onnx.ModelProto:
    """`model` tuned for FaceDetector, and compared with PyTorch once more, since tuning rewrites the graph."""
    tuned, reference = tune(deepcopy(model)), TorchBackend(network)
    photo, side = portrait(), network.config.input_size or 2 * network.stride
    canvas = Letterbox.into((photo.shape[1], photo.shape[0]), (side, side)).apply(photo)
    backends = OnnxBackend(tuned.SerializeToString(), "the export"), reference
    found, wanted = (backend.candidates(canvas, -1, one_core=False) for backend in backends)
    if not (np.allclose(found.scores, wanted.scores, atol=1e-3) and np.allclose(found.boxes, wanted.boxes, 1e-2, 0.1)):
        raise ConversionError("the tuned model differs from PyTorch on a photo; export it without --fast")
    return tuned


def calibration_paths(dataset: Dataset) -> list[Path]:
    """Evenly spaced training images, none of which is also a validation image."""
    held_out = {image.path for image in dataset.val}
    paths = [image.path for image in dataset.train if image.path not in held_out]
    if not paths:
        raise InputError("--int8 calibrates on training images, and --data has none apart from its validation images")
    count = min(len(paths), CALIBRATION_IMAGES)
    return [paths[index * len(paths) // count] for index in range(count)]


def to_int8(model: onnx.ModelProto, paths: list[Path], shape: tuple[int, int, int], fast: bool) -> onnx.ModelProto:
    """Quantise what `convert` gave, calibrating on pictures fitted to a batch, height and width."""
    batch, height, width = shape

    def canvases() -> Iterator[np.ndarray]:
        readable = 0
        for path in tqdm(paths, "calibrating", unit="image", disable=None, leave=False):
            try:
                image = read_image(path)
            except InputError as error:
                tqdm.write(f"not used to calibrate: {error}", file=sys.stderr)
                continue
            readable += 1
            yield Letterbox.into((image.shape[1], image.shape[0]), (width, height)).apply(image)
        if not readable:
            raise InputError("none of the training images chosen for calibration can be read")

    if fast:
        return tune(model, canvases())
    return quantise(model, ({"input": rows_input(canvas, batch)} for canvas in canvases()), input_step=1 / 255)


def accuracy(path: Path, dataset: Dataset, img_size: int) -> dict[str, float]:
    """Percentages on the validation images: WIDER AP where its ground truth is at hand, else mAP."""
    detector = FaceDetector(path, img_size, SCORING_CONF)
    detections = detector.map([image.path for image in dataset.val])
    progress = tqdm(detections, "scoring", len(dataset.val), unit="image", disable=None, leave=False)
    nothing = Faces.empty(detector.backend.info.landmarks, detector.names)
    found = []
    for detection in progress:
        if detection.error:
            tqdm.write(f"scored as empty: {detection.error}", file=sys.stderr)
        found.append(detection.faces or nothing)
    if dataset.ground_truth:
        rows = named_rows(zip((image.path for image in dataset.val), found, strict=True))
        scores = score_widerface(rows, load_ground_truth(dataset.ground_truth), partial=True)
        return {f"{subset} AP": 100 * ap for subset, ap in scores.ap.items()}
    class_count = max(len(detector.names), len(dataset.names))
    metrics = score_detections(found, [image.faces for image in dataset.val], class_count)
    return {"mAP@.5": 100 * metrics.map50, "mAP@.5:.95": 100 * metrics.map}
