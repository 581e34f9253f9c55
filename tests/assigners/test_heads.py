import pytest
import torch
from torch.nn.functional import interpolate, max_pool3d
from torchvision.ops import box_iou, nms

from faceyolo.config.model import load_model_config
from faceyolo.config.recipe import load_recipe
from faceyolo.errors import InputError
from faceyolo.inference.conversion import convert
from faceyolo.losses.criterion import Criterion
from faceyolo.models.heads.defcn import highest_nearby, max_3d
from faceyolo.models.network import Network
from faceyolo.training.learner import Learner
from faceyolo.training.settings import apply_overrides

FILTERED = [
    "assigner=poto",
    "nms=false",
    "loss.cls.type=filtered_quality_focal",
    "auxiliary={assigner: quality_atss, normalise: matches, loss: {auxiliary: quality_focal}}",
]
MODELS = ["fcos", "atss", "yolox", "defcn", "filtered"]


def narrow(name, *lines):
    """A thin copy with towers of one layer. `filtered` is the study's network with DeFCN's three parts."""
    config = load_model_config("study" if name == "filtered" else name)
    last = config.head[-1]
    if name == "filtered":
        last, lines = last._replace(module="FilteredFaceHead"), (*FILTERED, *lines)
    elif name != "yolox":
        last = last._replace(args=[1])
    config = config.updated(width_multiple=0.25, depth_multiple=0.1, head=[*config.head[:-1], last])
    config, recipe = apply_overrides(lines, config, load_recipe(config.recipe))
    torch.manual_seed(0)
    return Network(config), recipe


@pytest.mark.parametrize("name", MODELS)
def test_overfits_a_batch_until_it_detects_its_faces(faces, name):
    network, recipe = narrow(name)
    # SimOTA gives a face under one stride a single positive, too few for so short a run.
    smallest = [38, 84, 54, 102] if name == "yolox" else [41, 89, 47, 96]
    boxes = [[[10, 14, 34, 44], [60, 50, 120, 124], smallest], [[30, 20, 72, 70], [92, 90, 106, 108]]]
    images, targets = torch.randint(0, 60, (2, 128, 128, 3), dtype=torch.uint8), faces(*boxes)
    for image, (left, top, right, bottom) in zip(targets.images, targets.boxes.long(), strict=True):
        images[image, top:bottom, left:right] += 180

    learner, steps = Learner(network, recipe, torch.device("cpu")), 80
    for step in range(steps):
        learner.learn_from(images, targets)
        learner.update(step / steps, min((step + 1) / 5, 1))

    with torch.no_grad():
        predictions = network(images.permute(0, 3, 1, 2) / 255)
    for wanted, found, scores in zip(boxes, predictions.boxes, predictions.scores[..., 0], strict=True):
        found, scores = found[scores > network.config.conf], scores[scores > network.config.conf]
        found = found[nms(found, scores, network.config.iou)] if network.config.nms else found
        assert len(found) == len(wanted)
        assert (box_iou(torch.tensor(wanted), found).amax(1) > 0.5).all()


@pytest.mark.parametrize("name", ["fcos", "yolox", "defcn", "filtered"])
def test_converts_to_onnx_for_any_input_size(name):
    model = convert(narrow(name)[0], fast=True)  # compares with PyTorch at a size other than the traced one
    assert [axis.dim_param for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]] == ["height", "width"]


def test_max_3d_is_a_3d_max_pool_over_resized_levels():
    torch.manual_seed(0)
    levels = [torch.randn(2, 3, 2 * side, side) for side in (16, 8, 4, 2)]
    for number, found in enumerate(max_3d(levels)):
        stack = torch.stack([interpolate(level, found.shape[2:], mode="bilinear") for level in levels], 2)
        assert torch.equal(found, max_pool3d(stack, 3, 1, 1)[:, :, number])


def test_two_levels_see_each_others_peaks_within_the_same_distance():
    for x in range(16):
        fine, coarse = torch.zeros(1, 1, 4, 16), torch.zeros(1, 1, 1, 4)
        fine[..., 0, x] = 1
        seen_from_coarse = highest_nearby([fine, coarse], [4, 16])[1][0, 0, 0, 1]
        coarse[..., 0, 1] = 1
        seen_from_fine = highest_nearby([fine * 0, coarse], [4, 16])[0][0, 0, 0, x]
        assert seen_from_coarse == seen_from_fine == (3 <= x <= 8)


@pytest.mark.parametrize("name", ["defcn", "filtered"])
def test_only_the_main_loss_trains_the_filter(faces, name):
    network, recipe = narrow(name)
    predictions, targets = network(torch.rand(2, 3, 128, 128)), faces([[10, 14, 34, 44]], [])
    own = list(network.head.filter.parameters())
    main, auxiliary = (
        torch.autograd.grad(branch(predictions, targets).total, own, retain_graph=True, allow_unused=True)
        for branch in Criterion(network.config, recipe, network.head.traits).branches
    )
    assert all(gradient.any() for gradient in main)
    assert not any(gradient is not None and gradient.any() for gradient in auxiliary)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("nms=false", (["poto", "quality_atss"], True)),
        ("assigner=center", (["center", "quality_atss"], True)),
        ("loss.cls.type=focal", (["poto", "quality_atss"], False)),
        ("auxiliary=null", (["poto"], True)),
    ],
)
def test_each_part_of_defcn_can_be_switched_off(faces, line, expected):
    network, recipe = narrow("defcn", line)
    criterion, predictions = Criterion(network.config, recipe, network.head.traits), network(torch.rand(2, 3, 128, 128))
    filtered = not torch.equal(predictions.scores, predictions.class_logits.sigmoid())
    assert ([branch.assigner.name for branch in criterion.branches], filtered) == expected
    criterion(predictions, faces([[10, 14, 34, 44]], [])).total.backward()
    assert all(parameter.grad is not None for parameter in network.parameters())  # or DDP would stop


def test_shared_towers_need_levels_of_one_width():
    config = load_model_config("study")
    with pytest.raises(InputError, match="need one width"):
        Network(config.updated(head=[*config.head[:-1], config.head[-1]._replace(module="FcosHead")]))


def test_detection_lowers_runners_up_further_on_all_but_the_finest_level():
    head = narrow("filtered")[0].head
    features = [torch.zeros(1, layer.in_channels, side, side) for layer, side in zip(head.m, (8, 4, 2, 1), strict=True)]
    with torch.no_grad():
        for parameter in (*head.m.parameters(), head.filter.output.weight):
            parameter.zero_()
        head.m[1].bias[-1] = 0.1  # stride 16 leads its two neighbours; stride 64 is out of its reach
        trained, detected = head.train()(features), head.eval()(features)
    firsts = [level.start for level in trained.priors.levels]
    assert trained.quality_logits[0, firsts].tolist() == pytest.approx([1.4, 2, 1.4, 2])
    assert detected.quality_logits[0, firsts].tolist() == pytest.approx([1.4, 2, -1, 2])
