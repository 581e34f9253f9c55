import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import sigmoid_focal_loss

from faceyolo.assigners.base import Assigner
from faceyolo.config.model import Choice
from faceyolo.config.recipe import Recipe
from faceyolo.errors import InputError
from faceyolo.losses.averages import Average, LevelAverage
from faceyolo.losses.criterion import Criterion
from faceyolo.losses.localisation import IouLoss, LandmarkL1, WingLoss
from faceyolo.losses.scores import ClassBce, Objectness, QualityFocal, cross_entropy
from faceyolo.losses.targets import build_targets
from faceyolo.losses.term import Term
from faceyolo.models.heads.base import class_scores, grid_priors
from faceyolo.models.network import create_model
from faceyolo.structures import Matches, Predictions

LN2, LN3 = math.log(2), math.log(3)  # the sigmoid of ln 3 is 0.75
WHOLE, HALF, QUARTER = [0, 0, 8, 8], [0, 0, 8, 4], [0, 0, 4, 4]  # IoU 1, 0.5 and 0.25 with every predicted box


class Pixels:
    def boxes(self, codes, priors):
        return codes

    landmarks = boxes


def rows_of(faces, pairs, classes=1, logit=0.0, grids=((2, 2), (1, 1)), ignored=None):
    """Two pictures, by default with four priors of stride 8 and one of 16. Each predicts WHOLE and landmarks at 0."""
    strides = [8 * 2**level for level in range(len(grids))]
    priors = grid_priors(grids, strides, torch.ones(len(grids), 1, 2))
    shape = 2, len(priors)
    predictions = Predictions(
        priors,
        Pixels(),
        class_scores,
        image_size=(8 * grids[0][0], 8 * grids[0][1]),
        box_codes=torch.tensor(WHOLE, dtype=torch.float32).repeat(*shape, 1).requires_grad_(),
        landmark_codes=torch.zeros(*shape, faces.landmarks.shape[1], 2),
        class_logits=torch.full((*shape, classes), logit),
        quality_logits=torch.full(shape, logit),
    )
    return build_targets(predictions, faces, Matches(*torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T, ignored))


def value(term, rows):
    return term(rows, Average(rows)).item()


def test_build_targets_gives_a_row_a_match(targets):
    faces = targets([HALF, QUARTER], [0, 1], [1, 0], [[[1, 2]], [[3, 4]]], [[True], [False]])
    rows = rows_of(faces, [(1, 4), (0, 2), (1, 0)], classes=2)
    assert (rows.images.tolist(), rows.priors.tolist(), rows.labels.tolist()) == ([1, 0, 1], [4, 2, 0], [0, 1, 0])
    assert rows.boxes.tolist() == [QUARTER, HALF, QUARTER]
    assert rows.landmarks[:, 0].tolist() == [[3, 4], [1, 2], [3, 4]]
    assert rows.visible[:, 0].tolist() == [False, True, False]
    assert rows.matched.priors.strides[:, 0].tolist() == [16, 8, 8]
    assert rows.per_class(rows.iou()).nonzero().tolist() == [[0, 2, 1], [1, 0, 0], [1, 4, 0]]


@pytest.mark.parametrize("boxes", [[HALF, QUARTER], [QUARTER, HALF]])
def test_a_shared_prior_takes_the_larger_score_and_passes_no_gradient(targets, boxes):
    rows = rows_of(targets(boxes), [(0, 1), (1, 1)])
    wanted = rows.per_prior(rows.iou())
    assert wanted.tolist() == [[0, 0.5, 0, 0, 0], [0] * 5]
    assert not wanted.requires_grad


def test_rows_know_their_face_in_any_order_and_among_identical_boxes(targets):
    rows = rows_of(targets([WHOLE] * 4), [(3, 0), (2, 1), (3, 2)])
    assert rows.best_of_face(torch.tensor([1.0, 2, 3])).tolist() == [3, 2, 3]


def test_ignored_priors_do_not_count_unless_matched(targets):
    by_assigner = torch.zeros(2, 5, dtype=torch.bool)
    by_assigner[0, 3] = True
    rows = rows_of(targets([HALF], [1], ignored=[[1, 0, 0, 16, 7]]), [(0, 1)], ignored=by_assigner)
    assert (~rows.counted).nonzero().tolist() == [[0, 3], [1, 0]]


spans = st.lists(st.integers(0, 8), min_size=2, max_size=2, unique=True).map(sorted)


@given(regions=st.lists(st.tuples(st.integers(0, 1), spans, spans), max_size=5))
def test_ignored_regions_cover_the_priors_inside_them(targets, regions):
    regions = [[image, 4 * x[0], 4 * y[0], 4 * x[1], 4 * y[1]] for image, x, y in regions]
    rows = rows_of(targets([], ignored=regions), [], grids=((4, 4), (2, 2)))
    centers = rows.predictions.priors.centers.tolist()
    wanted = [
        [not any(r[0] == image and r[1] <= x < r[3] and r[2] <= y < r[4] for r in regions) for x, y in centers]
        for image in range(2)
    ]
    assert rows.counted.tolist() == wanted


def test_iou_loss(targets):
    assert value(IouLoss(kind="iou"), rows_of(targets([HALF, QUARTER]), [(0, 0), (1, 1)])) == pytest.approx(0.625)


def test_wing_loss_is_a_mean_over_visible_coordinates_in_cells(targets):
    landmarks = [[[16, 0], [999, 999]], [[16 * 12, 32], [0, 0]]]
    rows = rows_of(targets([WHOLE] * 2, landmarks=landmarks, visible=[[True, False], [True, True]]), [(0, 0), (1, 4)])
    # Errors of 2, 0 and 12, 2, 0, 0 cells. Past the width, the line goes on from 10 ln 6.
    assert value(WingLoss(), rows) == pytest.approx((2 * 10 * LN2 + 2 + 10 * math.log(6)) / 6)


def test_landmark_l1_is_in_face_sizes_and_discounts_small_faces(targets):
    faces = targets([[0, 0, 32, 128], [0, 0, 16, 16]], landmarks=[[[8, 24]], [[8, -8]]])
    rows = rows_of(faces, [(0, 0), (1, 1)])
    assert value(LandmarkL1(full_weight_size=32), rows) == pytest.approx((16 / 64 + 0.5 * 8 / 16) / 1.5)


def test_objectness_learns_the_overlap(targets):
    rows = rows_of(targets([HALF]), [(0, 0)], logit=LN3)
    background, hit = math.log(4), math.log(4 / 3)
    assert value(Objectness(kind="iou"), rows) == pytest.approx(9.5 * background + 0.5 * hit)
    assert value(Objectness(kind="iou", obj_pw=3), rows) == pytest.approx(9.5 * background + 1.5 * hit)
    far = rows_of(targets([[100, 100, 108, 108]]), [(0, 0)], logit=LN3)  # its CIoU is negative
    assert value(Objectness(), far) == pytest.approx(10 * background)


def test_class_loss(targets):
    rows = rows_of(targets([WHOLE], labels=[1]), [(0, 0)], classes=2, logit=LN3)
    mean = (math.log(4) + math.log(4 / 3)) / 2
    assert value(ClassBce(), rows) == pytest.approx(mean)
    assert value(ClassBce(reference_classes=80), rows) == pytest.approx(mean * 2 / 80)
    assert value(ClassBce(), rows_of(targets([WHOLE]), [(0, 0)], logit=LN3)) == 0


def test_quality_focal_loss(targets):
    rows = rows_of(targets([QUARTER, WHOLE]), [(0, 0), (1, 1)])
    assert value(QualityFocal(), rows) == pytest.approx(LN2 * (9 * 0.5**2 + 0.25**2) / 2)
    assert value(QualityFocal(beta=1), rows) == pytest.approx(LN2 * (9 * 0.5 + 0.25) / 2)
    assert value(QualityFocal(beta=0), rows) == pytest.approx(LN2 * 10 / 2)
    # Both faces are under 0.6 × 16 px, so the two positives weigh 0.6 and the background is unchanged.
    assert value(QualityFocal(beta=0, size_power=1), rows) == pytest.approx(LN2 * (8 + 2 * 0.6) / 2)


def test_focal_loss_is_torchvisions():
    logits, wanted = torch.linspace(-9, 9, 12), torch.tensor([0, 0.3, 1]).repeat(4)
    torch.testing.assert_close(
        cross_entropy(logits, wanted, focal_gamma=1.5), sigmoid_focal_loss(logits, wanted, gamma=1.5)
    )


def test_both_averages(targets):
    rows = rows_of(targets([WHOLE], ignored=[[1, 0, 0, 7, 7]]), [(0, 0), (0, 1), (0, 4)])
    by_matches, by_levels, losses = Average(rows), LevelAverage(rows), torch.tensor([1.0, 3, 8])
    assert by_matches.over_matches(losses) == 4
    assert by_matches.over_matches(losses, torch.tensor([1.0, 3, 0])) == 2.5
    assert by_matches.over_priors(torch.ones(2, 5)) == 9 / 3
    assert by_levels.over_matches(losses) == (2 + 8) * 3 / 2
    assert by_levels.over_priors(torch.ones(2, 5)) == (4 * 7 / 8 + 1) * 3 / 2
    assert (by_matches.step_scale, by_levels.step_scale) == (1, 2)


def test_four_levels_weigh_objectness_as_yolov5_face(targets):
    rows = rows_of(targets([]), [], grids=[(1, 1)] * 4)
    assert LevelAverage(rows).over_priors(torch.ones(2, 4)).item() == pytest.approx((4 + 1 + 0.4 + 0.1) * 3 / 4 * 1.4)


def test_the_criterion_applies_the_recipes_gains_and_the_batch_size(tiny, targets):
    network = create_model(tiny["scratch"], nc=2)
    predictions, faces = network(torch.rand(2, 3, 64, 64)), targets([[10, 10, 30, 34]])
    usual, changed = (
        Criterion(network.config, recipe, network.head.traits)(predictions, faces)
        for recipe in (Recipe(), Recipe(box=0.1, landmark=0))
    )
    ratios = {name: (changed.terms[name] / term).item() for name, term in usual.terms.items()}
    assert ratios == pytest.approx({"box": 2, "obj": 1, "cls": 1, "landmark": 0})
    assert usual.total.item() == pytest.approx(2 * sum(usual.terms.values()).item())


@pytest.mark.parametrize("boxes", [[], [[30, 30, 30.5, 30.5]], [[8, 8, 40, 40]] * 3, [[0, 50, 9, 64]]], ids=str)
@pytest.mark.parametrize("classes", [1, 2])
def test_awkward_batches_give_every_weight_a_finite_gradient(tiny, kind, targets, boxes, classes):
    network = create_model(tiny[kind], nc=classes)
    criterion = Criterion(network.config, Recipe(), network.head.traits)
    criterion(network(torch.rand(2, 3, 64, 64)), targets(boxes, labels=[classes - 1] * len(boxes))).total.backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_a_rule_takes_from_the_recipe_only_the_keys_that_it_names(monkeypatch):
    recipe = Recipe(anchor_t=3, obj_pw=2, cls_pw=5, fl_gamma=1.5)
    assert Assigner.create(Choice(type="yolov5"), recipe).anchor_t == 3
    assert Assigner.create(Choice(type="yolov5", anchor_t=2), recipe).anchor_t == 2
    assert Term.create(Choice(type="class_bce"), recipe) == ClassBce(cls_pw=5, fl_gamma=1.5)
    assert Term.create(Choice(type="objectness"), recipe) == Objectness(obj_pw=2, fl_gamma=1.5)
    monkeypatch.setattr(Objectness, "from_recipe", ())
    assert Term.create(Choice(type="objectness"), recipe) == Objectness()


def test_a_pairing_that_cannot_work_is_refused(tiny):
    network = create_model(tiny["fast"], loss={"obj": "objectness"})
    with pytest.raises(InputError, match="no objectness output"):
        Criterion(network.config, Recipe(), network.head.traits)
