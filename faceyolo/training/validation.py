"""Scoring a network on the validation images."""

from dataclasses import dataclass
from threading import Event

import numpy as np

from faceyolo.data.records import Dataset
from faceyolo.evaluation import SCORING_CONF
from faceyolo.evaluation.metrics import score_detections
from faceyolo.evaluation.prediction_files import named_rows
from faceyolo.evaluation.widerface import load_ground_truth, score_widerface
from faceyolo.faces import Faces
from faceyolo.models.network import Network
from faceyolo.training.ranks import Ranks
from faceyolo.training.searching import search_images

MAP_DETECTIONS = 100  # for each image on average, as in COCO, but the best of the whole set so that no crowd is cut


@dataclass(frozen=True)
class Validation:
    figures: dict[str, float]
    fitness: float  # what best.pt follows
    report: str


class Validator:
    def __init__(self, dataset: Dataset, img_size: int, ranks: Ranks) -> None:
        self.dataset, self.img_size, self.ranks = dataset, img_size, ranks
        self.ground_truth = load_ground_truth(dataset.ground_truth) if dataset.ground_truth else None

    def __call__(self, network: Network, stop: Event | None = None) -> Validation:
        """Every rank must call this. Raises `Stopped` if any one's `stop` is set."""
        images, stop = self.dataset.val, stop or Event()
        found = search_images(network, images, self.img_size, SCORING_CONF, self.ranks, stop, "validation")
        return self.ranks.by_leader(lambda: self._score(found))

    def _score(self, found: dict[int, Faces]) -> Validation:
        images, names = [self.dataset.val[index] for index in found], self.dataset.names
        labels = [image.faces for image in images]
        wanted = max(MAP_DETECTIONS * len(images), 10 * sum(map(len, labels)))
        metrics = score_detections(_best_overall(list(found.values()), wanted), labels, len(names))
        figures = {"P": metrics.precision, "R": metrics.recall, "mAP@.5": metrics.map50, "mAP@.5:.95": metrics.map}
        fitness, notes = 0.1 * metrics.map50 + 0.9 * metrics.map, []
        if self.ground_truth:
            rows = named_rows(zip((image.path for image in images), found.values(), strict=True))
            known = {name: boxes for name, boxes in rows.items() if name in self.ground_truth.images}
            if known:
                scores = score_widerface(known, self.ground_truth, partial=True)
                figures |= scores.ap
                fitness = float(np.mean(list(scores.ap.values())))
                if scores.images < scores.total_images:
                    notes.append(f"easy, medium and hard: {scores.coverage}")
        line = "  ".join(f"{name} {value:.4f}" for name, value in figures.items())
        if metrics.landmark_error is not None:
            figures["landmark error"] = metrics.landmark_error
            line += f"  landmark error {metrics.landmark_error:.2f}% of face size"
        if len(names) > 1:
            notes += [
                f"{names[label]}: {one.faces} labels  P {one.precision:.4f}  R {one.recall:.4f}  "
                f"mAP@.5 {one.map50:.4f}  mAP@.5:.95 {one.map:.4f}"
                for label, one in metrics.per_class.items()
            ]
        return Validation(figures, fitness, "\n  ".join([line, *notes]))


def _best_overall(found: list[Faces], count: int) -> list[Faces]:
    scores = np.sort(np.concatenate([np.zeros(1), *(faces.scores for faces in found)]))
    return [faces[faces.scores >= scores[-count:][0]] for faces in found]
