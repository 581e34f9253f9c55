import os
import sys
from copy import deepcopy
from types import ModuleType

import cv2
import numpy as np
import pytest
import torch
from torch import nn
from torchvision.ops import box_iou, nms

from faceyolo.config.model import load_model_config
from faceyolo.errors import InputError
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.models.fuse import fuse
from faceyolo.models.importing import split_head_width


@pytest.fixture
def pickle_whole(tmp_path, monkeypatch):
    """Save a network the way YOLOv5 does: as objects whose classes live in a module that the reader lacks."""

    def copy_as_foreign(module, source):
        kind = type(module).__name__
        if type(module).__module__.startswith("torch.") and not list(module.children()):
            return deepcopy(module)
        foreign = vars(source).setdefault(kind, type(kind, (nn.Module,), {"__module__": source.__name__}))()
        for name, child in module.named_children():
            foreign.add_module(name, copy_as_foreign(child, source))
        return foreign

    def pickle_whole(network, change=lambda model: None, ema=None, **extras):
        source = ModuleType("their_source")

        def convert(network):
            model = copy_as_foreign(network, source)
            model.yaml = network.config.model_dump(mode="json")
            model.names = dict(enumerate(network.config.class_names))
            head = list(model.model.children())[-1]
            head.nc, head.stride = network.config.nc, torch.tensor([2.0])
            head.register_buffer("anchors", torch.tensor([[[3.0, 4.0], [5.0, 6.0]]]))
            change(model)
            return model

        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, source.__name__, source)
            torch.save({"model": convert(network), "ema": ema and convert(ema), **extras}, tmp_path / "theirs.pt")
        return tmp_path / "theirs.pt"

    return pickle_whole


def layer(model, name):
    return model.get_submodule(f"model.{name}")


@pytest.mark.parametrize(("file", "name"), [("yolov5n-0.5.pt", "yolov5n-0.5"), ("yolov5-blazeface.pt", "blazeface")])
def test_released_model_finds_the_labelled_faces(released, wider_sample, file, name):
    network = load_checkpoint(released / file).network
    config, shipped = network.config, load_model_config(name)
    assert (config.nc, config.landmarks, config.names, config.single_class_score) == (1, 5, ["face"], True)
    assert (config.conf, config.iou, config.anchors) == (0.6, 0.5, shipped.anchors)

    photo, faces, points = clear_training_photo(wider_sample)
    height, width = photo.shape[0] // 64 * 32, photo.shape[1] // 64 * 32
    scale = torch.tensor([photo.shape[1] / width, photo.shape[0] / height])
    images = torch.from_numpy(cv2.resize(photo[..., ::-1], (width, height))).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        predictions, fused = network(images), fuse(network)(images)
    torch.testing.assert_close(fused.scores, predictions.scores, atol=1e-4, rtol=0)
    scores = predictions.scores[0, :, 0]
    kept = (scores > 0.6).nonzero()[:, 0]
    kept = kept[nms(predictions.boxes[0, kept], scores[kept], 0.5)]
    overlap, match = box_iou(faces, predictions.boxes[0, kept] * scale.repeat(2)).max(1)
    assert len(kept) == len(faces) and overlap.min() > 0.6
    errors = (predictions.landmarks[0, kept[match]] * scale - points).norm(dim=2).mean(1)
    assert (errors < 0.06 * (faces[:, 3] - faces[:, 1])).all()


def clear_training_photo(folder):
    """The first photo of a few large faces, all with landmarks."""
    labels = next(path for path in folder.rglob("label.txt") if "train" in path.parent.name)
    for entry in labels.read_text().split("# ")[1:]:
        name, *lines = entry.strip().splitlines()
        rows = torch.tensor(np.loadtxt(lines, ndmin=2), dtype=torch.float32)
        path = labels.parent / "images" / name
        if path.exists() and len(rows) >= 2 and rows[:, 2].min() > 60 and rows[:, 4].min() > 0:
            boxes = torch.cat([rows[:, :2], rows[:, :2] + rows[:, 2:4]], 1)
            return cv2.imread(str(path)), boxes, rows[:, 4:19].view(-1, 5, 3)[..., :2]
    raise AssertionError("the sample has no such photo")


def test_coco_model_loads_as_what_it_is_beside_a_models_package(released, tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "__init__.py").write_text("raise SystemExit('imported')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    network = load_checkpoint(released / "yolov5n-coco.pt").network
    config = network.config
    assert (config.nc, config.landmarks, config.names[0], config.single_class_score) == (80, 0, "person", False)
    assert config.anchors[2] == [116, 90, 156, 198, 373, 326]
    assert sum(weight.numel() for weight in network.parameters()) == 1_872_157


@pytest.mark.parametrize(("classes", "landmarks", "activation"), [(3, 5, "silu"), (1, 68, "relu"), (2, 0, "leaky")])
def test_counts_come_from_the_head(build, trained, pickle_whole, classes, landmarks, activation):
    rows = [[-1, 1, "Focus", [8, 3]], [-1, 1, "SPP", [8, [5, 9, 13]]], [-1, 2, "BottleneckCSP", [8]]]
    network = trained(build(*rows, nc=classes, landmarks=landmarks, activation=activation))
    loaded = load_checkpoint(pickle_whole(network, lambda model: model.yaml.update(anchors=2, landmarks=9))).network
    assert (loaded.config.nc, loaded.config.landmarks, loaded.config.activation) == (classes, landmarks, activation)
    assert loaded.config.names == network.config.class_names
    assert loaded.config.anchors == [[6, 8, 10, 12]]
    torch.testing.assert_close(loaded.state_dict(), network.state_dict())


@pytest.mark.parametrize(
    ("width", "stated", "counts"),
    [(16, [1], (1, 5)), (85, [80], (80, 0)), (18, [1], (1, 6)), (18, [1, 1, 3], (3, 5)), (17, [None, 1, 0], (2, 5))],
)
def test_split_head_width(width, stated, counts):
    assert split_head_width(width, stated) == counts


def test_anchor_grid_and_ema_come_first(small, pickle_whole):
    def add_grid(model):
        layer(model, "2").register_buffer("anchor_grid", torch.tensor([1.0, 2, 3, 4]).view(1, 1, 2, 1, 1, 2))

    average = small()
    loaded = load_checkpoint(pickle_whole(small(), add_grid, ema=average)).network
    assert loaded.config.anchors == [[1, 2, 3, 4]]
    torch.testing.assert_close(loaded.state_dict(), average.state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: delattr(layer(model, "0"), "bn"), "saved after fuse"),
        (lambda model: setattr(layer(model, "1.cv1"), "act", nn.Hardswish()), r"Hardswish at model\.1\.cv1\.act"),
        (lambda model: setattr(layer(model, "0.conv"), "stride", (1, 1)), "modified YOLOv5"),
        (lambda model: setattr(layer(model, "1"), "attention", nn.Linear(1, 1)), "attention.* should be absent"),
        (lambda model: setattr(layer(model, "1"), "loop", model), "nests"),
        (lambda model: delattr(layer(model, "2"), "m"), "not YOLOv5's anchor-based Detect"),
        (lambda model: model.yaml["backbone"][1].__setitem__(2, "C2f"), "row 1 .*unknown module"),
        (lambda model: model.yaml.pop("head"), "not laid out"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(small, pickle_whole, change, message):
    with pytest.raises(InputError, match=rf"theirs\.pt.*{message}"):
        load_checkpoint(pickle_whole(small(), change))


class Call:
    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


def test_functions_that_a_file_names_are_not_called(small, pickle_whole, tmp_path):
    marker = tmp_path / "marker"
    extras = {"opt": {"data": tmp_path}, "note": Call(open, str(marker), "w"), "fitness": np.ones(2)}
    assert load_checkpoint(pickle_whole(small(), **extras)).network.config.nc == 1
    with pytest.raises(InputError, match="run code"):
        load_checkpoint(pickle_whole(small(), opt=Call(os.mkdir, str(marker))))
    assert not marker.exists()
    assert not any("their_source" in str(entry) for entry in torch.serialization.get_safe_globals())
