"""What holds for all of these rules, and which heads they go on."""

import re
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from faceyolo.assigners.base import Assigner
from faceyolo.config.model import Choice
from faceyolo.config.recipe import Recipe
from faceyolo.errors import InputError
from faceyolo.losses.criterion import Criterion
from faceyolo.models.network import create_model
from faceyolo.structures import HeadTraits

RULES = ["fcos", "atss", "simota", "task_aligned", "center", "poto", "quality_atss"]
every_rule = pytest.mark.parametrize("rule", RULES)


@cache
def narrow(name):
    torch.manual_seed(0)
    return create_model(name, width_multiple=0.125, depth_multiple=0.1)


@every_rule
def test_a_face_that_holds_no_cell_centre_gets_the_nearest(grid, faces, assign, rule):
    predictions = grid([8, 16, 32], 64)
    predictions.box_codes[..., 2:] = -1  # boxes of 1.1 strides, so that no neighbour's covers the face as well
    assert assign(rule, predictions, faces([[29, 37, 31, 39]])) == {(0, 8, 28, 36)}


@every_rule
def test_no_faces(grid, faces, assign, rule):
    assert assign(rule, grid([8, 16], 64), faces([])) == set()


corners = st.tuples(*[st.integers(0, 62)] * 2, *[st.integers(1, 64)] * 2)
pictures = st.lists(
    st.lists(corners.map(lambda c: [*c[:2], min(c[0] + c[2], 64), min(c[1] + c[3], 64)]), max_size=6),
    min_size=2,
    max_size=2,
)


@every_rule
@given(pictures=pictures)
def test_no_prior_has_two_faces_and_images_are_independent(grid, faces, assign, rule, pictures):
    torch.manual_seed(0)
    predictions, first = grid([8, 16, 64], 64, batch=2), len(pictures[0])
    predictions.box_codes.normal_(std=0.3), predictions.class_logits.normal_()
    chosen = assign(rule, predictions, faces(*pictures))
    assert len({(face < first, *prior) for face, *prior in chosen}) == len(chosen)
    alone = assign(rule, predictions, faces(pictures[0], []))
    assert bool(alone) == bool(first)
    if rule == "poto":
        assert sorted(face for face, *_ in chosen) == list(range(first + len(pictures[1])))
    else:  # the matching may break ties differently in a larger problem
        assert {row for row in chosen if row[0] < first} == alone


class Watch(TorchDispatchMode):
    """Notes the largest tensor made, and the operations at which a GPU would wait for the host."""

    largest = waits = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.waits += bool(re.search("nonzero|_local_scalar_dense|masked_select|unique", str(operation)))
        self.largest = max(self.largest, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@every_rule
def test_a_crowd_needs_no_table_of_faces_by_priors_and_few_waits(grid, faces, rule):
    predictions = grid([4, 16, 32, 64], 640)
    targets = faces([[x, y, x + 9, y + 11] for x in range(0, 600, 15) for y in range(0, 600, 12)])
    with Watch() as watch:
        matches = Assigner.create(Choice(type=rule))(predictions, targets)
    assert len(matches.faces.unique()) == len(targets) == 2000
    assert watch.largest <= 1000 * len(targets) < len(targets) * len(predictions.priors) / 25
    assert watch.waits <= 2


@every_rule
def test_tensors_are_made_on_the_inputs_device(grid, faces, assign, rule):
    predictions, targets = grid([8, 16], 192), faces([[8, 8, 40, 40], [20, 20, 23, 23]])
    with torch.device("meta"):  # a tensor made without a device lands here, and cannot be mixed with the rest
        chosen = assign(rule, predictions, targets)
    assert chosen == assign(rule, predictions, targets)


@every_rule
@pytest.mark.parametrize("model", ["study", "yolov5s", "fcos", "yolox", "defcn"])
def test_any_rule_trains_any_head_with_a_grid(faces, rule, model):
    network = narrow(model)
    criterion = Criterion(network.config.updated(assigner=rule), Recipe(), network.head.traits)
    targets = faces([[10, 12, 50, 60], [70, 70, 73, 74]], [[0, 0, 128, 128]])
    predictions = network(torch.rand(2, 3, 128, 128))
    losses = criterion(predictions, targets)
    assert set(losses.matches.faces.tolist()) == {0, 1, 2}
    gradients = torch.autograd.grad(losses.total, list(network.head.parameters()))  # refuses unused parameters
    assert all(gradient.isfinite().all() for gradient in gradients)

    priors, traits = predictions.priors[losses.matches.priors], network.head.traits
    assert (
        (targets.centers[losses.matches.faces] - priors.centers).abs() <= traits.center_reach * priors.strides
    ).all()
    assert (targets.sizes[losses.matches.faces] <= traits.size_reach * priors.sizes).all()


@every_rule
def test_a_head_without_a_grid_is_refused(rule):
    assert "grid" in Assigner.create(Choice(type=rule)).objection(HeadTraits("Queries", levels=0))


@pytest.mark.parametrize(
    ("model", "changes", "reason"),
    [
        ("study", {"assigner": {"type": "fcos", "limits": [64]}}, "4 levels need 3 limits, not 1"),
        ("study", {"assigner": {"type": "center", "limits": [64, 32, 96]}}, "larger than the one before"),
        ("study", {"loss": {"ctr": "centerness"}}, "no centre-ness output"),
        ("study", {"loss": {"cls": "filtered_focal"}}, "no 3D max filter"),
        ("fcos", {"loss": {"obj": "binary_objectness"}}, "no objectness output"),
        ("yolov5s", {"loss": {"cls": "focal"}}, "its score is objectness"),
    ],
)
def test_an_impossible_pairing_is_refused_with_the_reason(model, changes, reason):
    network = narrow(model)
    with pytest.raises(InputError, match=reason):
        Criterion(network.config.updated(**changes), Recipe(), network.head.traits)
