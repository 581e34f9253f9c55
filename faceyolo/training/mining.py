"""Finding what a network still gets wrong in its training pictures, so that crops can be cut there."""

import logging
from threading import Event

import numpy as np

from faceyolo.data.records import Annotations, LabelledImage
from faceyolo.evaluation.overlap import box_iou
from faceyolo.faces import Faces
from faceyolo.models.network import Network
from faceyolo.training.ranks import Ranks
from faceyolo.training.searching import search_images, with_refiner

log = logging.getLogger(__name__)

FALSE_FROM = 0.5  # of the model's own threshold
FOUND_IOU, FALSE_IOU = 0.5, 0.4  # a box in between is only badly placed
MOST_FALSE_FACES = 100  # in one picture


def mine(network: Network, images: list[LabelledImage], img_size: int, ranks: Ranks, stop: Event) -> np.ndarray:
    """A row of image index and xyxy box for each missed or false face. Every rank must call this."""
    conf = network.config.conf
    found = search_images(with_refiner(network, False), images, img_size, FALSE_FROM * conf, ranks, stop, "mining")
    rows, missed_count = [np.zeros((0, 5))], 0
    for index, faces in found.items():
        missed, false = mistakes(faces, images[index].faces, conf)
        rows.append(np.insert(np.vstack([missed, false]).astype(float), 0, index, axis=1))
        missed_count += len(missed)
    table = np.vstack(rows)
    log.info(f"  Mined {missed_count:,} missed and {len(table) - missed_count:,} false faces from the training images")
    return table


def mistakes(faces: Faces, labels: Annotations, conf: float) -> tuple[np.ndarray, np.ndarray]:
    """The labelled boxes that are not found above `conf`, and the found ones that are on no label."""
    iou = box_iou(faces.boxes[:, None], labels.boxes)
    finds = (iou >= FOUND_IOU) & (faces.labels[:, None] == labels.labels) & (faces.scores[:, None] > conf)
    return labels.boxes[~finds.any(0) & ~labels.ignored], faces.boxes[(iou < FALSE_IOU).all(1)][:MOST_FALSE_FACES]
