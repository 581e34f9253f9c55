"""Deciding whether detection uses the landmark refiner, which may be newer than the head or unsuited to the objects."""

import logging

import numpy as np

from faceyolo.data.records import LabelledImage
from faceyolo.evaluation.metrics import landmark_errors
from faceyolo.inference.detector import FaceDetector
from faceyolo.inference.refining import LOWEST_CONF, SMALLEST_FACE, refined
from faceyolo.inference.torch_backend import TorchBackend
from faceyolo.models.network import Network
from faceyolo.training.searching import with_refiner

log = logging.getLogger(__name__)

TRIAL_IMAGES = 32


def refiner_wins(network: Network, images: list[LabelledImage], img_size: int) -> bool:
    """Whether it places the landmarks of some training pictures better than the head. A tie changes nothing."""
    suited = [image for image in images if _has_face_to_refine(image)]
    suited = suited[:: max(len(suited) // TRIAL_IMAGES, 1)][:TRIAL_IMAGES]
    detector = FaceDetector(with_refiner(network, False), img_size, LOWEST_CONF * network.config.conf)
    backend = TorchBackend(with_refiner(network, True))
    by_head, by_refiner, labels = [], [], []
    for image, (_, pixels, faces, _) in zip(suited, detector.map([image.path for image in suited]), strict=True):
        if faces and pixels is not None:
            by_head.append(faces)
            by_refiner.append(refined(faces, pixels, backend, one_core=True))
            labels.append(image.faces)
    before, after = landmark_errors(by_head, labels), landmark_errors(by_refiner, labels)
    if np.array_equal(before, after, equal_nan=True):
        return network.config.use_refiner
    head_error, refiner_error = np.nanmean(before), np.nanmean(after)
    wins = bool(refiner_error < head_error)
    log.info(
        f"  Landmark error on {len(before):,} training faces: {head_error:.2f}% of face size by the head, "
        f"{refiner_error:.2f}% by the refiner, which detection will {'use' if wins else 'leave out'}"
    )
    return wins


def _has_face_to_refine(image: LabelledImage) -> bool:
    faces = image.faces
    return bool((faces.visible.any(1) & ((faces.boxes[:, 2:] - faces.boxes[:, :2]).prod(1) >= SMALLEST_FACE**2)).any())
