import math
from dataclasses import replace

import pytest
import torch
from torchvision.ops import sigmoid_focal_loss

from faceyolo.config.model import Choice
from faceyolo.config.recipe import Recipe
from faceyolo.losses.averages import Average
from faceyolo.losses.centerness import centerness
from faceyolo.losses.targets import build_targets
from faceyolo.losses.term import Term
from faceyolo.structures import Matches

TERMS = ["focal", "filtered_focal", "filtered_quality_focal", "centerness", "centered_iou"]
TERMS += ["binary_objectness", "class_iou", "squared_iou", "aligned_focal", "aligned_iou"]


def rows_of(predictions, targets, *pairs):
    predictions = replace(predictions, quality_logits=torch.zeros(predictions.box_codes.shape[:2]))
    return build_targets(predictions, targets, Matches(*torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T))


def value(term, rows):
    return Term.create(Choice(type=term), Recipe())(rows, Average(rows)).item()


def test_focal_agrees_with_torchvision_with_and_without_the_filter(grid, faces):
    torch.manual_seed(0)
    predictions = grid([8], 32, classes=3)
    logits = predictions.class_logits.normal_(std=3)
    rows = rows_of(predictions, faces([[0, 0, 9, 9]], labels=[2]), (0, 0), (0, 1))
    wanted = torch.zeros_like(logits)
    wanted[0, :2, 2] = 1
    assert value("focal", rows) == pytest.approx(sigmoid_focal_loss(logits, wanted).sum().item() / 2)
    halved = (logits.sigmoid() / 2).logit()
    assert value("filtered_focal", rows) == pytest.approx(sigmoid_focal_loss(halved, wanted).sum().item() / 2, rel=1e-5)


def test_centerness_by_hand_and_above_zero_beside_a_tiny_face(grid, faces):
    # From (12, 12), the first box's sides are at 10 and 30, and at 4 and 16.
    targets = faces([[2, 8, 42, 28], [15, 11, 17, 13]])
    assert centerness(rows_of(grid([8], 64), targets, (0, 9), (1, 9))).tolist() == pytest.approx([12**-0.5, 3**-0.5])


def test_yolox_terms_by_hand(grid, faces):
    rows = rows_of(grid([8], 32), faces([[0, 0, 24, 12]]), (0, 5))  # IoU 0.5, and every logit 0
    assert value("squared_iou", rows) == pytest.approx(0.75)
    assert value("binary_objectness", rows) == pytest.approx(16 * math.log(2))
    rows.matched.class_logits.fill_(math.log(3))
    assert value("class_iou", rows) == pytest.approx(-(math.log(0.75) + math.log(0.25)) / 2)


def test_alignment_is_scaled_to_each_faces_best_iou(grid, faces):
    # Priors 5 and 6 predict x from 0 and from 8. The first face has IoUs of 1 and 0.5, the second of 0.5.
    rows = rows_of(grid([8], 32, batch=2), faces([[0, 0, 24, 24]], [[0, 0, 24, 12]]), (0, 5), (0, 6), (1, 5))
    assert Term.create(Choice(type="aligned_iou")).alignment(rows).tolist() == pytest.approx([1, 0.5**6, 0.5])


@pytest.mark.parametrize("term", TERMS)
def test_no_faces(grid, faces, term):
    assert 0 <= value(term, rows_of(grid([8], 32), faces([]))) < math.inf
