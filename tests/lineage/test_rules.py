"""Hand-worked assignments and losses."""

import logging
import math
from dataclasses import replace
from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_convert, box_iou, generalized_box_iou

from faceyolo.assigners.hungarian import HungarianAssigner
from faceyolo.assigners.overlapping import overlapping
from faceyolo.assigners.yolov1 import Yolov1Assigner
from faceyolo.assigners.yolov2 import Yolov2Assigner
from faceyolo.assigners.yolov3 import Yolov3Assigner
from faceyolo.boxes import from_center
from faceyolo.config.recipe import Recipe
from faceyolo.errors import InputError
from faceyolo.losses.criterion import Criterion

LN2 = math.log(2)
FIVE_QUERIES = [[[-1], 1, "DetrHead", [5]]]


@pytest.fixture(scope="module")
def blank(narrow):
    """A model's criterion, and its predictions with every output zero."""

    def build(name, batch=1, shape=(128, 128), **changes):
        network = narrow(name, **changes).eval()
        with torch.no_grad():
            predictions = network(torch.zeros(batch, 3, *shape))
        outputs = ("box_codes", "landmark_codes", "class_logits", "quality_logits")
        zeros = {key: torch.zeros_like(value) for key in outputs if (value := getattr(predictions, key)) is not None}
        return Criterion(network.config, Recipe(), network.head.traits), replace(predictions, **zeros)

    return build


def pairs(matches):
    return sorted(zip(matches.faces.tolist(), matches.priors.tolist(), strict=True))


def random_boxes(count):
    return from_center(torch.rand(count, 2) * 128, 4 * 20 ** torch.rand(count, 2)).clamp(0, 128).tolist()


def test_yolov1_matches_one_face_a_cell_through_its_best_box(blank, targets_of):
    _, predictions = blank("yolov1", batch=2)
    predictions.box_codes[:, :4] = torch.tensor([0.5, 0.5, 0.25, 0.25])  # 8 px
    predictions.box_codes[:, 4:] = torch.tensor([0.5, 0.5, 0.5, 0.5])  # 32 px
    large, small, in_corner = (16, 16, 48, 48), (28, 28, 36, 36), (66, 2, 70, 6)
    matches = Yolov1Assigner()(predictions, targets_of([large, small], [small, in_corner]))
    assert pairs(matches) == [(0, 4), (2, 0), (3, 1)]  # neither box touches the last; the small one is nearer


def test_yolov1_loss(blank, targets_of):
    criterion, predictions = blank("yolov1", nc=2)
    predictions.box_codes[0, 0] = torch.tensor([0.5, 0.5, 0.25, 0.5])  # 8 x 32 inside a face of 32 x 32
    predictions.quality_logits.fill_(0.5)
    terms = criterion(predictions, targets_of([(16, 16, 48, 48)])).terms
    assert terms["box"] == pytest.approx(5 * 0.25**2)
    assert terms["obj"] == pytest.approx((0.5 - 0.25) ** 2 + 7 * 0.5 * 0.5**2)
    assert terms["cls"] == 1


def test_yolov2_takes_the_best_shape_in_the_centres_cell(blank, targets_of):
    criterion, predictions = blank("yolov2", shape=(32, 416), anchors=[[10, 10, 10, 30, 30, 10]], nc=2)
    x = 9.6 * 32
    losses = criterion(predictions, targets_of([(x - 10, 1, x + 10, 31)]))
    assert pairs(losses.matches) == [(0, 13 + 9)]
    assert losses.terms["box"] == pytest.approx((0.1**2 + LN2**2) / 2 * (2 - 600 / (32 * 416)), rel=1e-4)
    assert losses.terms["obj"] == pytest.approx(38 * 0.5**2 / 2)  # the matched box's IoU is 0.5, as is its confidence
    assert losses.terms["cls"] == pytest.approx(LN2)


def test_yolov2_spares_predictions_over_its_threshold(blank, targets_of):
    criterion, predictions = blank("yolov2", shape=(32, 32), anchors=[[20, 20, 20, 13, 20, 11]])
    losses = criterion(predictions, targets_of([(6, 6, 26, 26)]))
    assert losses.matches.ignored.tolist() == [[True, True, False]]  # IoUs of 1, 0.65 and 0.55
    assert losses.terms["obj"] == pytest.approx((5 * 0.5**2 + 0.5**2) / 2)
    assert Yolov3Assigner()(predictions, targets_of([(6, 6, 26, 26)])).ignored.all()


def test_the_last_face_keeps_a_contested_anchor(blank, targets_of):
    _, predictions = blank("yolov2", batch=2, shape=(32, 32), anchors=[[10, 10]])
    targets = targets_of([(0, 0, 10, 10), (20, 20, 30, 30)], [(0, 0, 10, 10)])
    assert pairs(Yolov2Assigner()(predictions, targets)) == [(1, 0), (2, 0)]


def test_yolov3_takes_the_best_of_nine_and_yolov4_all_that_fit(blank, targets_of):
    _, predictions = blank("yolov3")
    targets = targets_of([(40, 10, 70, 70)])

    def anchors(assigner):
        priors = predictions.priors[assigner(predictions, targets).priors]
        assert ((priors.centers - targets.centers).abs() <= priors.strides / 2).all()
        return priors.sizes.tolist()

    assert anchors(Yolov3Assigner()) == [[30, 61]]
    assert anchors(Yolov3Assigner(shape_iou=0.213)) == [[16, 30], [33, 23], [30, 61], [62, 45], [59, 119]]


def test_yolov3_learns_every_label_of_a_box(blank, targets_of):
    criterion, predictions = blank("yolov3", nc=3)
    for output in (predictions.class_logits, predictions.quality_logits, predictions.box_codes):
        output.requires_grad_()
    losses = criterion(predictions, targets_of([(41, 10, 71, 71)] * 2, labels=[0, 2]))
    losses.total.backward()
    (prior,) = losses.matches.priors.unique()
    assert predictions.class_logits.grad[0, prior].tolist() == [-0.5, 0.5, -0.5]
    assert predictions.quality_logits.grad[0, prior] == -0.25  # (σ(0) - 1) over two matches
    # Darknet's gradient for the centre is σ(t) less the offset, times 2 less the box's share of the picture.
    expected = [0, (0.5 - 8.5 / 16) * (2 - 30 * 61 / 128**2), 0, 0]
    assert predictions.box_codes.grad[0, prior].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def face_predictions(blank):
    return blank("study", batch=3)[1]


@given(seed=st.integers(0, 10_000), threshold=st.sampled_from([0.1, 0.3, 0.5, 0.6, 0.9]))
def test_overlapping_equals_comparing_all_pairs(face_predictions, targets_of, seed, threshold):
    torch.manual_seed(seed)
    predictions = replace(face_predictions, box_codes=torch.randn_like(face_predictions.box_codes))
    targets = targets_of(random_boxes(20), [], random_boxes(3))
    expected = [box_iou(boxes, targets.boxes[targets.images == i]) for i, boxes in enumerate(predictions.boxes)]
    expected = torch.stack([(iou > threshold).any(1) for iou in expected])
    assert torch.equal(overlapping(predictions, targets, threshold), expected)


@pytest.fixture(scope="module")
def detr(blank):
    return blank("detr", batch=3, shape=(128, 192), nc=2, head=FIVE_QUERIES)


@given(seed=st.integers(0, 10_000), count=st.integers(1, 5))
def test_hungarian_equals_brute_force(detr, targets_of, seed, count):
    torch.manual_seed(seed)
    predictions = replace(detr[1], box_codes=torch.rand(3, 5, 4), class_logits=torch.randn(3, 5, 2))
    labels = torch.randint(2, (2 + count,))
    targets = targets_of(random_boxes(2), [], random_boxes(count), labels=labels.tolist())
    shares = box_convert(targets.boxes[2:], "xyxy", "cxcywh") / torch.tensor([192, 128, 192, 128])
    cost = 5 * torch.cdist(shares, predictions.box_codes[2], p=1) - predictions.scores[2].T[labels[2:]]
    cost = (cost - 2 * generalized_box_iou(targets.boxes[2:], predictions.boxes[2])).tolist()

    def total(queries):
        return sum(row[query] for row, query in zip(cost, queries, strict=True))

    chosen = [query for face, query in pairs(HungarianAssigner()(predictions, targets)) if face >= 2]
    assert len(set(chosen)) == count
    assert total(chosen) == pytest.approx(min(map(total, permutations(range(5), count))), abs=1e-4)


def test_detr_loss(detr, targets_of):
    criterion, predictions = detr
    predictions = replace(predictions, box_codes=torch.full((3, 5, 4), 0.5), class_logits=torch.full((3, 5, 2), LN2))
    terms = criterion(predictions, targets_of([(48, 32, 96, 96)], [], [])).terms  # the left half of every box
    assert terms["box"] == pytest.approx(5 * (1 / 8 + 1 / 4))
    assert terms["giou"] == pytest.approx(2 * 0.5)
    assert terms["cls"] == pytest.approx((-math.log(0.4) - 14 * 0.1 * math.log(0.2)) / (1 + 14 * 0.1))


def test_more_faces_than_queries_are_reported_once_and_train(narrow, targets_of, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("faceyolo"), "propagate", True)
    network = narrow("detr", head=FIVE_QUERIES, depth_multiple=0.3)
    criterion = Criterion(network.config, Recipe(), network.head.traits)
    losses = criterion(network(torch.rand(2, 3, 128, 128)), targets_of(random_boxes(9), random_boxes(2)))
    losses.total.backward()
    assert len(losses.matches) == 5 + 2
    assert network.head.queries.weight.grad.abs().sum() > 0
    assert caplog.text.count("An image has 9 faces, but the model has only 5 queries") == 1


@pytest.mark.parametrize("name", ["study", "yolov5n", "yolov3"])
def test_hungarian_is_one_to_one_on_grids(blank, targets_of, name):
    criterion, predictions = blank(name, assigner="hungarian")
    matches = criterion(predictions, targets_of([(30, 30, 50, 55)] * 3 + [(0, 0, 2, 2)])).matches
    assert sorted(matches.faces.tolist()) == [0, 1, 2, 3]
    assert len(matches.priors.unique()) == 4


@pytest.mark.parametrize("assigner", ["yolov2", "yolov3"])
def test_square_base_sizes_choose_the_level(blank, targets_of, assigner):
    criterion, predictions = blank("study", assigner=assigner)
    matches = criterion(predictions, targets_of([(0, 0, 10, 12), (40, 40, 85, 95), (0, 0, 100, 110)])).matches
    assert predictions.priors.strides[matches.priors, 0].tolist() == [4, 16, 32]


@pytest.mark.parametrize("name", ["yolov1", "yolov2", "yolov3", "detr"])
def test_a_diverged_network_gives_a_loss_that_says_so(blank, targets_of, name):
    criterion, predictions = blank(name)
    predictions.box_codes.fill_(math.nan)
    assert criterion(predictions, targets_of([(5, 5, 50, 50)])).total.isnan()


@pytest.mark.parametrize(
    "name, changes, reason",
    [
        ("detr", {"assigner": "yolov3"}, "it chooses cells of a grid"),
        ("yolov3", {"assigner": "yolov1"}, "no way to choose among levels"),
        ("yolov3", {"assigner": "yolov5"}, "cannot leave their own cell"),
        ("yolov3", {"loss": {"box": "root_box"}}, "does not predict roots"),
        ("yolov3", {"loss": {"cls": "softmax_class"}}, "does not score classes by a softmax"),
        ("yolov3", {"loss": {"cls": "no_object_softmax"}}, "objectness output untrained"),
        ("yolov5n", {"loss": {"box": "anchor_box"}}, "decodes boxes another way"),
        ("yolov1", {"loss": {"obj": "squared_confidence"}}, "needs `linear: true`"),
        ("study", {"loss": {"obj": "binary_objectness"}}, "no objectness output"),
        ("study", {"loss": {"cls": "class_bce"}}, "never teaches background"),
        ("study", {"loss": {"cls": "class_iou"}}, "never teaches background"),
        ("yolov5n", {"loss": {"cls": "quality_focal"}}, "its score is objectness"),
        ("yolov1", {"loss": {"cls": "focal"}}, "its score is objectness"),
    ],
)
def test_impossible_pairings_are_refused(blank, name, changes, reason):
    with pytest.raises(InputError, match=reason):
        blank(name, **changes)
