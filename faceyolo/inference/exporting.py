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

from faceyolo.data.records import Dataset, LabelledImage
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
from faceyolo.inference.conversion import portrait, refiner_text
from faceyolo.inference.detector import FaceDetector
from faceyolo.inference.onnx_backend import METADATA_KEY, REFINER_KEY, OnnxBackend, rows_input
from faceyolo.inference.quantisation import quantise
from faceyolo.inference.refining import cut_patches
from faceyolo.inference.torch_backend import TorchBackend, describe
from faceyolo.inference.tuning import tune
from faceyolo.models.network import Network

CALIBRATION_IMAGES = 128
CALIBRATION_FACES = 16  # of each image, for the refiner
FEWEST_PATCHES = 32  # with fewer, its ranges would clip other faces, so it stays float32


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


def calibration_images(dataset: Dataset) -> list[LabelledImage]:
    """Evenly spaced training images, none of which is also a validation image."""
    held_out = {image.path for image in dataset.val}
    images = [image for image in dataset.train if image.path not in held_out]
    if not images:
        raise InputError("--int8 calibrates on training images, and --data has none apart from its validation images")
    count = min(len(images), CALIBRATION_IMAGES)
    return [images[index * len(images) // count] for index in range(count)]


def to_int8(
    model: onnx.ModelProto, network: Network, images: list[LabelledImage], shape: tuple[int, int, int], fast: bool
) -> onnx.ModelProto:
    """Quantise what `convert` made of `network`, calibrating on pictures fitted to a batch, height and width."""
    batch, height, width = shape
    patch_side, patches = describe(network).patch_side, []

    def canvases() -> Iterator[np.ndarray]:
        for pixels, boxes in _readable(images):
            if patch_side and len(boxes):
                patches.append(cut_patches(pixels, boxes[:CALIBRATION_FACES], patch_side))
            yield Letterbox.into((pixels.shape[1], pixels.shape[0]), (width, height)).apply(pixels)

    if fast:
        model = tune(model, canvases())
    else:
        model = quantise(model, ({"input": rows_input(canvas, batch)} for canvas in canvases()), input_step=1 / 255)
    for entry in model.metadata_props:
        if entry.key == REFINER_KEY and sum(map(len, patches)) >= FEWEST_PATCHES:
            entry.value = refiner_text(network, patches)
    return model


def _readable(images: list[LabelledImage]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The pixels and the faces' boxes of each picture that can be read."""
    count = 0
    for image in tqdm(images, "calibrating", unit="image", disable=None, leave=False):
        try:
            pixels = read_image(image.path)
        except InputError as error:
            tqdm.write(f"not used to calibrate: {error}", file=sys.stderr)
            continue
        count += 1
        yield pixels, image.faces.boxes[~image.faces.ignored]
    if not count:
        raise InputError("none of the training images chosen for calibration can be read")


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
