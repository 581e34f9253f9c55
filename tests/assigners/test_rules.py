"""Each rule against a case worked by hand, or against an independent way of computing it."""

from types import SimpleNamespace

import pytest
import torch
from scipy.optimize import linear_sum_assignment
from torchvision.models.detection.fcos import FCOS
from torchvision.ops import box_iou

from faceyolo.assigners.base import Assigner
from faceyolo.boxes import from_center
from faceyolo.config.model import Choice


def predict(predictions, stride, x, y, box, logit=0.0):
    """Make one prior of the first image predict `box`."""
    priors, box = predictions.priors, torch.tensor(box, dtype=torch.float32)
    index = ((priors.centers == torch.tensor([x, y])).all(1) & (priors.strides[:, 0] == stride)).nonzero().item()
    offset, size = (box[:2] + box[2:]) / 2 - priors.centers[index], box[2:] - box[:2]
    predictions.box_codes[0, index] = torch.cat([offset / stride, (size / priors.sizes[index]).log()])
    predictions.class_logits[0, index] = logit


def square(face, stride, xs, ys):
    return {(face, stride, x, y) for x in xs for y in ys}


@pytest.mark.parametrize("seed", range(4))
def test_fcos_agrees_with_torchvision(grid, faces, seed):
    torch.manual_seed(seed)
    predictions = grid([8, 16, 32, 64, 128], 1024)
    sizes = 24 * 25 ** torch.rand(40, 1) * (0.8 + 0.4 * torch.rand(40, 2))
    boxes = from_center(sizes / 2 + (1024 - sizes) * (0.3 + 0.4 * torch.rand(40, 2)), sizes)
    # torchvision's matching is in its loss; a stand-in head hands back the result.
    model = SimpleNamespace(center_sampling_radius=1.5, head=SimpleNamespace(compute_loss=lambda *args: args[-1]))
    priors = predictions.priors
    counts = [level.rows * level.columns for level in priors.levels]
    [theirs] = FCOS.compute_loss(model, [{"boxes": boxes}], {}, [from_center(priors.centers, priors.strides)], counts)

    matches = Assigner.create(Choice(type="fcos"))(predictions, faces(boxes.tolist()))
    ours = torch.full_like(theirs, -1).index_put_((matches.priors,), matches.faces)
    assert (theirs >= 0).sum() > 200
    assert torch.equal(ours, theirs)


def test_fcos_limits_move_a_face_to_another_level(grid, faces, assign):
    predictions, targets = grid([8, 16], 128), faces([[40, 40, 80, 80]])
    assert assign("fcos", predictions, targets) == square(0, 8, (52, 60, 68), (52, 60, 68))
    assert assign("fcos", predictions, targets, limits=[16]) == square(0, 16, (56, 72), (56, 72))


def test_atss_by_hand(grid, faces, assign):
    # The face is the prior at (60, 60). Stride 8 has IoUs of 1, 4 × 1/2 and 4 × 2/7. Stride 16 has 4 × 1/4, 4 × 1/9
    # and 1/19. Their mean is 0.313 and their deviation 0.226, so only the first reaches 0.539.
    predictions, targets = grid([8, 16], 128), faces([[48, 48, 72, 72]])
    assert assign("atss", predictions, targets) == {(0, 8, 60, 60)}
    # With squares of 8 strides, IoUs are 9 × 0.141 and 9 × 0.035, and the threshold is 0.142: nothing but the fallback.
    assert assign("atss", predictions, targets, prior_size=8) == {(0, 8, 60, 60)}
    # A third level, of 9 × 0.009, lowers it to 0.120.
    assert assign("atss", grid([8, 16, 32], 128), targets, prior_size=8) == square(0, 8, (52, 60, 68), (52, 60, 68))


def test_atss_gives_a_contested_prior_to_the_highest_iou(grid, faces, assign):
    targets = faces([[50, 50, 70, 70], [48, 48, 72, 72]])
    assert assign("atss", grid([8, 16, 32], 128), targets, prior_size=8) == square(1, 8, (52, 60, 68), (52, 60, 68))


def test_simota_k_grows_as_predictions_improve(grid, faces, assign):
    predictions, targets = grid([8], 128), faces([[20, 20, 100, 100]])
    assert len(assign("simota", predictions, targets)) == 1  # nine IoUs of 0.09
    good = [(52, 52), (60, 68), (68, 60), (60, 60)]
    for count, (x, y) in enumerate(good, start=1):
        predict(predictions, 8, x, y, [20, 20, 100, 100])
        assert assign("simota", predictions, targets) == {(0, 8, *cell) for cell in good[:count]}


def test_simota_weighs_the_class_and_gives_a_prior_to_its_cheapest_face(grid, faces, assign):
    predictions = grid([8], 128, classes=2)
    predict(predictions, 8, 60, 60, [20, 20, 100, 100], logit=torch.tensor([-3.0, 3.0]))
    targets = faces([[20, 20, 100, 100]] * 2, labels=[0, 1])
    assert {row for row in assign("simota", predictions, targets) if row[2:] == (60, 60)} == {(1, 8, 60, 60)}


def test_task_aligned_ranks_by_score_and_overlap(grid, faces, assign):
    predictions, targets = grid([8], 128), faces([[20, 20, 100, 100]])
    predict(predictions, 8, 52, 52, [20, 20, 100, 100], logit=-4.0)  # √0.018 × 1 = 0.134
    predict(predictions, 8, 60, 60, [20, 20, 100, 84], logit=0.0)  # √0.5 × 0.8⁶ = 0.185
    predict(predictions, 8, 68, 68, [20, 20, 100, 68], logit=9.0)  # 1 × 0.6⁶ = 0.047
    assert assign("task_aligned", predictions, targets, top_k=1) == {(0, 8, 60, 60)}
    assert assign("task_aligned", predictions, targets, top_k=2) == {(0, 8, 60, 60), (0, 8, 52, 52)}
    assert len(assign("task_aligned", predictions, targets)) == 10


def test_center_takes_one_cell_and_the_smaller_face_wins(grid, faces, assign):
    targets = faces([[0, 0, 128, 128], [0, 0, 130, 130], [60, 60, 70, 70]])
    assert assign("center", grid([8, 16], 256), targets) == {(1, 16, 72, 72), (2, 8, 68, 68)}


@pytest.mark.parametrize("seed", range(4))
def test_poto_equals_dense_hungarian_matching(grid, faces, seed):
    torch.manual_seed(seed)
    predictions = grid([8, 16], 64)
    predictions.box_codes.normal_(std=0.4), predictions.class_logits.normal_()
    targets = faces(from_center(20 + 24 * torch.rand(12, 2), 20 + 16 * torch.rand(12, 2)).tolist())

    offsets = (targets.centers[:, None] - predictions.priors.centers).abs()
    allowed = ((offsets < targets.sizes[:, None] / 2) & (offsets < 1.5 * predictions.priors.strides)).all(-1)
    quality = predictions.scores[0].T ** 0.2 * box_iou(targets.boxes, predictions.boxes[0]) ** 0.8
    expected = linear_sum_assignment(quality.where(allowed, -1), maximize=True)

    matches = Assigner.create(Choice(type="poto"))(predictions, targets)
    assert (matches.faces.tolist(), matches.priors.tolist()) == (expected[0].tolist(), expected[1].tolist())


def test_poto_gives_identical_tiny_faces_one_prior_each_while_any_is_free(grid, faces, assign):
    chosen = assign("poto", grid([8], 64, batch=2), faces([[25, 25, 27, 27]] * 3, [[25, 25, 27, 27]]))
    assert sorted(face for face, *_ in chosen) == [0, 1, 2, 3]
    assert {row[2:] for row in chosen if row[0] < 3} == {(28, 28), (20, 28), (28, 20)}
    assert (3, 8, 28, 28) in chosen
    assert len(assign("poto", grid([8], 64), faces([[25, 25, 27, 27]] * 12))) == 9


def test_the_auxiliary_rule_takes_outstanding_predictions_inside_the_box(grid, faces, assign):
    predictions, box = grid([8], 128), [48, 20, 72, 100]
    predictions.box_codes[..., 2:] = -3
    for x, y in ((52, 52), (60, 68), (76, 60)):  # the last is outside
        predict(predictions, 8, x, y, box)
    assert assign("quality_atss", predictions, faces([box])) == {(0, 8, 52, 52), (0, 8, 60, 68)}
