"""NMS in which the suppressed boxes have a say.

Several priors learn each face, so a real one is found by several that agree, and a chance pattern mostly by one.
"""

import numpy as np

from faceyolo.evaluation.overlap import box_iou
from faceyolo.faces import Faces
from faceyolo.inference.nms import centred_in
from faceyolo.inference.postprocess import surviving

VOTER_IOU = 0.5
WEAKEST_VOTER = 0.6  # of the winner's score; a vote's weight rises from 0 there to 1 at the winner's own
LOWEST_VOTER = 0.1  # a score; beneath it lie thousands of boxes
FULL_SUPPORT = 4.0  # votes
LONE_PENALTY = 0.2  # the share of its score that a box without votes loses


def lowest_candidate(conf: float) -> float:
    """The threshold that lets in every box that could win or vote, so that no face's result depends on `conf`."""
    return min(conf, max(WEAKEST_VOTER * conf, LOWEST_VOTER))


def vote(candidates: Faces, conf: float, iou: float) -> Faces:
    """The survivors of NMS that still exceed `conf`, each moved to the mean of its voters and marked down for few."""
    boxes, scores, labels = candidates.boxes, candidates.scores, candidates.labels
    winners = np.flatnonzero(scores > conf)
    if not len(winners):
        return candidates[winners]
    winners = winners[surviving(boxes[winners], scores[winners], labels[winners], iou)]
    eligible = np.flatnonzero(scores > LOWEST_VOTER)
    seats, voters = centred_in(boxes[winners], boxes[eligible])  # as any box that overlaps by a half is
    elected, voters = winners[seats], eligible[voters]
    agrees = (box_iou(boxes[elected], boxes[voters]) > VOTER_IOU) & (labels[elected] == labels[voters])
    counts = agrees & (elected != voters)
    seats, elected, voters = seats[counts], elected[counts], voters[counts]

    weights = ((scores[voters] / scores[elected] - WEAKEST_VOTER) / (1 - WEAKEST_VOTER)).clip(0, 1)
    totals, votes = boxes[winners], np.bincount(seats, weights, len(winners)).astype(np.float32)
    np.add.at(totals, seats, weights[:, None] * boxes[voters])
    marks = scores[winners] * (1 - LONE_PENALTY * np.maximum(1 - votes / FULL_SUPPORT, 0))
    means, passed = totals / (1 + votes[:, None]), marks > conf
    # Two winners that share their voters can meet on one face.
    passed[passed] = surviving(means[passed], marks[passed], labels[winners[passed]], max(iou, VOTER_IOU))
    rows = winners[passed]
    return Faces(means[passed], marks[passed], candidates.landmarks[rows], labels[rows], candidates.names)
