import pytest
import torch

from faceyolo.models.checkpoint import load_checkpoint, transfer_weights
from faceyolo.models.network import create_model


def test_same_architecture_is_copied_whole(build, trained):
    source, target = (trained(build([-1, 1, "Conv", [8, 3, 2]], *[[-1, 1, "RepConv", [8]]] * 3)) for _ in range(2))
    assert transfer_weights(source, target) == (26, 26)
    torch.testing.assert_close(target.state_dict(), source.state_dict())


def test_backbone_only(small):
    head = [[-1, 1, "Conv", [8]], [[-1], 1, "Detect", []]]
    source, target = small(head=head), small(head=head)
    assert transfer_weights(source, target, backbone_only=True) == (36, 44)
    same = [
        torch.equal(next(a.parameters()), next(b.parameters())) for a, b in zip(source.model, target.model, strict=True)
    ]
    assert same == [True, True, False, False]


def test_batch_norm_is_not_copied_without_its_convolution(build, trained):
    target = build([-1, 1, "Conv", [8, 5, 2]])
    assert transfer_weights(trained(build([-1, 1, "Conv", [8, 3, 2]])), target, backbone_only=True) == (0, 8)
    assert not target.model[0].bn.running_mean.any()


@pytest.mark.parametrize(("old", "new"), [(1, 3), (3, 1)])
def test_first_block_survives_a_change_of_repeats(build, old, new):
    source, target = (build([-1, repeats, "Conv", [8]]) for repeats in (old, new))
    assert transfer_weights(source, target, backbone_only=True)[0] == 6
    assert torch.equal(next(source.parameters()), next(target.parameters()))


@pytest.mark.parametrize(
    ("counts", "kept"),
    [
        ({"nc": 2}, {"box", "landmark"}),
        ({"nc": 3, "landmarks": 2}, {"box", "class"}),
        ({"nc": 1, "landmarks": 6}, {"box"}),  # the same width with another meaning
    ],
)
def test_head_keeps_the_outputs_that_mean_the_same(small, counts, kept):
    source, target, images = small(nc=3), small(**counts), torch.rand(1, 3, 8, 8)
    fresh = target.head.m[0].weight.clone().unflatten(0, (2, -1))
    copied, total = transfer_weights(source, target)
    old, new = source(images), target(images)
    assert copied == total
    torch.testing.assert_close((new.boxes, new.quality_logits), (old.boxes, old.quality_logits))
    weights = target.head.m[0].weight.unflatten(0, (2, -1))
    for part, channel, output in [("landmark", 5, "landmarks"), ("class", -1, "class_logits")]:
        if part in kept:
            torch.testing.assert_close(getattr(new, output), getattr(old, output))
        else:
            assert torch.equal(weights[:, channel], fresh[:, channel])


def test_face_head_keeps_boxes_when_classes_change(small):
    source, target = (small(nc=count, head=[[[-1], 1, "FaceHead", [2]]]) for count in (1, 3))
    transfer_weights(source, target)
    images = torch.rand(1, 3, 8, 8)
    old, new = source(images), target(images)
    torch.testing.assert_close((new.boxes, new.landmarks), (old.boxes, old.landmarks))


def test_coco_rows_are_aligned_with_a_face_model(released):
    coco = load_checkpoint(released / "yolov5n-coco.pt").network
    target = create_model("yolov5s", width_multiple=0.25)
    copied, total = transfer_weights(coco, target)
    # All but the stem's four Convs, the two of row 1 that read the stem, and row 3's third bottleneck.
    assert total - copied == 6 * (4 + 2 + 2)
    for old, new in {3: 2, 6: 5, 9: 7, 8: 8, 10: 9, 13: 12, 20: 19, 23: 22}.items():
        torch.testing.assert_close(target.model[new].state_dict(), coco.model[old].state_dict())
