"""Exact greedy NMS without torch, which stays quick on crowds: boxes are only compared with their neighbours."""

import math

import cv2
import numpy as np

from faceyolo.evaluation.overlap import box_iou

BATCH = 512  # OpenCV compares each box with every one kept, which is the quickest way for this many


def survivors(boxes: np.ndarray, scores: np.ndarray, iou: float) -> np.ndarray:
    """A mask of the xyxy boxes that no better survivor overlaps by more than `iou`."""
    boxes = boxes.astype(float)
    kept, settled = np.zeros(len(boxes), bool), np.zeros(len(boxes), bool)
    if len(boxes) <= BATCH:
        kept[_winners(boxes, scores, iou)] = True
        return kept
    waiting, neighbours = np.argsort(-scores, kind="stable"), _Neighbours(boxes)
    while len(waiting):
        batch, waiting = waiting[:BATCH], waiting[BATCH:]
        winners = batch[_winners(boxes[batch], scores[batch], iou)]
        kept[winners] = settled[batch] = True
        if len(waiting):
            first, second = neighbours.pairs(boxes[winners], iou)
            first, second = winners[first[~settled[second]]], second[~settled[second]]
            settled[second[box_iou(boxes.take(first, 0), boxes.take(second, 0)) > iou]] = True
            waiting = waiting[~settled[waiting]]
    return kept


def centred_in(frames: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of xyxy frames, and of the boxes whose centres lie within them."""
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    order = x.argsort()
    frame, positions = _ranges(*x[order].searchsorted(frames[:, ::2]).T)
    box = order[positions]
    level = (y[box] > frames[frame, 1]) & (y[box] < frames[frame, 3])
    return frame[level], box[level]


def _winners(boxes: np.ndarray, scores: np.ndarray, iou: float) -> np.ndarray:
    rectangles = boxes.copy()
    rectangles[:, 2:] -= boxes[:, :2]
    return np.asarray(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0, iou), int)


class _Neighbours:
    """Boxes in horizontal bands by their top edge, and within a band by their left edge."""

    def __init__(self, boxes: np.ndarray) -> None:
        self.largest = (boxes[:, 2:] - boxes[:, :2]).max(axis=0)
        self.lefts = np.sort(boxes[:, 0])
        self.band_tops = np.sort(boxes[:, 1])[:: math.isqrt(len(boxes))]
        keys = self._band(boxes[:, 1]) * len(boxes) + np.searchsorted(self.lefts, boxes[:, 0])
        self.order = np.argsort(keys)
        self.keys = keys[self.order]

    def pairs(self, queries: np.ndarray, iou: float) -> tuple[np.ndarray, np.ndarray]:
        """Indices of queries and of boxes, among which is every pair that overlaps by more than `iou`."""
        sizes = (queries[:, 2:] - queries[:, :2]).clip(min=0)
        # Such a pair spans less than either's size / iou, and shares more than its size × iou.
        lows = np.maximum(queries[:, 2:] - sizes / max(iou, 1e-9), queries[:, :2] - self.largest)
        highs = queries[:, 2:] - sizes * iou
        query, band = _ranges(self._band(lows[:, 1]), self._band(highs[:, 1]) + 1)
        starts, stops = (
            np.searchsorted(self.keys, band * len(self.keys) + np.searchsorted(self.lefts, edge[:, 0])[query])
            for edge in (lows, highs)
        )
        stretch, positions = _ranges(starts, stops)
        return query[stretch], self.order[positions]

    def _band(self, tops: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.band_tops, tops)


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of every range, after the index of the range that it is from."""
    counts = (stops - starts).clip(min=0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]
