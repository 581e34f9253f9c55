import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from faceyolo.boxes import from_center, paired_iou

REFERENCES = {
    "iou": lambda first, second: 1 - ops.box_iou(first, second).diagonal(),
    "giou": ops.generalized_box_iou_loss,
    "diou": ops.distance_box_iou_loss,
    "ciou": ops.complete_box_iou_loss,
}


def test_overlaps_by_hand():
    # Intersection 4, union 20, hull 6 × 4, centres (2, 2) and (4, 1).
    square, wide = torch.tensor([0.0, 0, 4, 4]), torch.tensor([2.0, 0, 6, 2])
    aspect = (2 / math.pi * (math.atan(2) - math.atan(1))) ** 2
    wanted = {"iou": 0.2, "giou": 0.2 - 4 / 24, "diou": 0.2 - 5 / 52, "ciou": 0.2 - 5 / 52 - aspect**2 / (0.8 + aspect)}
    assert {kind: paired_iou(square, wide, kind).item() for kind in wanted} == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("kind", REFERENCES)
@given(seed=st.integers(0, 2**31))
def test_values_and_gradients_are_torchvisions(kind, seed):
    values = torch.rand(2, 2, 8, 2, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    first, second = from_center(60 * values[0], 1 + 50 * values[1]).requires_grad_()
    ours, theirs = 1 - paired_iou(first, second, kind), REFERENCES[kind](first, second)
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)
    gradients = [torch.autograd.grad(loss.sum(), first)[0] for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=0)


@pytest.mark.parametrize("kind", REFERENCES)
def test_equal_and_empty_boxes_have_finite_gradients(kind):
    boxes = torch.tensor([[1.0, 2, 5, 9], [3, 3, 3, 3]], requires_grad=True)
    overlaps = paired_iou(boxes, boxes.detach(), kind)
    overlaps.sum().backward()
    assert overlaps[0].item() == pytest.approx(1)
    assert overlaps.isfinite().all() and boxes.grad.isfinite().all()
