"""Running a network that is being trained over many pictures, through the same detector that users run."""

import logging
from contextlib import suppress
from copy import copy
from threading import Event

from tqdm import tqdm

from faceyolo.data.records import LabelledImage
from faceyolo.faces import Faces
from faceyolo.inference.backend import ConversionError
from faceyolo.inference.detector import FaceDetector
from faceyolo.models.network import Network
from faceyolo.training.ranks import Ranks

log = logging.getLogger(__name__)

MAX_CANDIDATES = 2000  # an untrained network passes a low threshold everywhere
WORTH_CONVERTING = 200  # pictures, from which ONNX Runtime repays the conversion


class Stopped(Exception):
    """A search was given up on request."""


def search_images(
    network: Network, images: list[LabelledImage], img_size: int, conf: float, ranks: Ranks, stop: Event, purpose: str
) -> dict[int, Faces]:
    """The faces of each readable picture, by its index.

    Every rank must call this; each searches its share. Raises `Stopped` if any one's `stop` is set.
    """
    share = range(ranks.rank, len(images), ranks.count)
    converts = ranks.device.type == "cpu" and len(share) >= WORTH_CONVERTING
    results = _detector(network, img_size, conf, converts).map(images[index].path for index in share)
    progress = tqdm(results, purpose.capitalize(), len(share), leave=False, disable=None if ranks.leads else True)
    found = {}
    for index, result in zip(share, progress, strict=True):
        if stop.is_set():
            break
        if result.faces is None:
            log.warning(f"Left out of {purpose}: {result.error}")
        else:
            found[index] = result.faces[:MAX_CANDIDATES]
    if any(ranks.gather(stop.is_set())):
        raise Stopped
    return dict(sorted(item for part in ranks.gather(found) for item in part.items()))


def with_refiner(network: Network, used: bool) -> Network:
    """With the same layers, not copies of them."""
    network = copy(network)
    network.config = network.config.updated(use_refiner=used)
    return network


def _detector(network: Network, img_size: int, conf: float, converts: bool) -> FaceDetector:
    if converts:
        with suppress(ConversionError):
            return FaceDetector(network, img_size, conf, backend="onnx")
    return FaceDetector(network, img_size, conf)
