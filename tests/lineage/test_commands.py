import re

import numpy as np
import pytest
import torch
import yaml

from faceyolo.cli import run_command
from faceyolo.config.recipe import load_recipe
from faceyolo.data.dataset import load_dataset
from faceyolo.data.mosaic import MosaicSampler
from faceyolo.data.synthetic import write_synthetic_wider
from faceyolo.images import write_image
from faceyolo.inference.detector import FaceDetector
from faceyolo.models.checkpoint import load_checkpoint

NARROW = ["--set", "width_multiple=0.0625", "depth_multiple=0.1"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    return str(write_synthetic_wider(tmp_path_factory.mktemp("faces"), train=12, val=0))


@pytest.fixture
def classes(tmp_path):
    rng = np.random.default_rng(0)
    for split, count in (("train", 20), ("val", 2)):
        for channel, name in ((0, "blue"), (2, "red")):
            for index in range(count):
                picture = rng.integers(0, 80, (40, 50 + index, 3), np.uint8)
                picture[..., channel] += 160
                write_image(tmp_path / "classes" / split / name / f"{index}.png", picture)
    return tmp_path / "classes"


@pytest.mark.parametrize("name", ["yolov1", "detr"])  # the heads that share no layers with YOLOv5's
def test_trains_and_runs_as_onnx(name, faces, tmp_path):
    fixed = ["input_size=128"] if name == "yolov1" else []
    flags = ["--data", faces, "--cfg", name, "--steps", "2", "--batch-size", "2", "--img-size", "128"]
    assert run_command("train", [*flags, *NARROW, *fixed]) == 0
    picture, weights = load_dataset(faces).train[0].path, tmp_path / "runs/train/exp/weights/last.pt"
    exact, exported = (FaceDetector(weights, 160, 0, backend=runtime)(picture) for runtime in ("torch", "onnx"))
    assert len(exact) > 0
    np.testing.assert_allclose(np.sort(exported.boxes, 0), np.sort(exact.boxes, 0), atol=0.01)


def test_yolov2_redraws_its_size_every_ten_batches(faces):
    sampler = MosaicSampler(load_dataset(faces).train, load_recipe("hyp.yolov2"), stride=32, flip_order=None)
    sides = np.array([sampler._side(step) for step in range(1000)]).reshape(-1, 10)
    assert (sides == sides[:, :1]).all()
    assert set(sides.flat) == set(range(320, 609, 32))


def test_anchors_fit_better_as_they_grow_in_number(faces, tmp_path, capsys, narrow):
    assert run_command("anchors", [faces, "--anchors", "5", "--levels", "1"]) == 0
    mean_ious = [float(iou) for iou in re.findall(r"^ ?\d+  (\S+)$", capsys.readouterr().out, re.MULTILINE)]
    assert len(mean_ious) == 15
    assert mean_ious[0] < mean_ious[1] < mean_ious[4] < mean_ious[14] <= 1
    assert (tmp_path / "runs/anchors/exp/anchors.png").is_file()
    fitted = yaml.safe_load((tmp_path / "runs/anchors/exp/anchors.yaml").read_text())
    assert narrow("yolov2", **fitted).head.anchors.flatten().tolist() == pytest.approx(fitted["anchors"][0])


def test_anchors_must_divide_among_levels(faces, capsys):
    assert run_command("anchors", [faces, "--anchors", "5"]) == 1
    assert "5 anchors cannot be shared equally among 3 levels" in capsys.readouterr().err


def test_pretraining_learns_doubles_the_size_and_starts_a_detector(classes, faces, tmp_path, capsys):
    (classes / "train/red/broken.jpg").write_text("not a picture")
    flags = ["--cfg", "faceyolo-n", "--epochs", "17", "--batch-size", "4", "--img-size", "64"]
    assert run_command("pretrain", [str(classes), *flags, *NARROW]) == 0
    output = capsys.readouterr().out
    assert "broken.jpg" in output
    assert re.findall(r"size (\d+)", output) == ["64"] * 16 + ["128"]
    assert re.findall(r"val accuracy (\S+)", output)[-1] == "1.0000"

    backbone = tmp_path / "runs/pretrain/exp/backbone.pt"
    flags = ["--data", faces, "--cfg", "faceyolo-n", "--steps", "1", "--backbone", str(backbone)]
    assert run_command("train", [*flags, *NARROW, "lr0=1e-9"]) == 0
    classifier, detector = (load_checkpoint(path).network for path in (backbone, "runs/train/exp/weights/last.pt"))
    assert classifier.config.names == ["blue", "red"]
    for row in range(len(detector.config.backbone)):
        torch.testing.assert_close(list(detector.model[row].parameters()), list(classifier.model[row].parameters()))


@pytest.mark.parametrize("name", ["yolov1", "yolov2", "detr"])
def test_any_backbone_pretrains_without_a_validation_folder(classes, tmp_path, name):
    flags = ["--cfg", name, "--steps", "2", "--batch-size", "2", "--img-size", "32"]
    assert run_command("pretrain", [str(classes / "train"), *flags, *NARROW]) == 0
    assert load_checkpoint(tmp_path / "runs/pretrain/exp/backbone.pt").network.config.nc == 2


def test_pretraining_names_what_is_wrong_with_a_folder(classes, tmp_path, capsys):
    (classes / "val/red").rename(classes / "val/green")
    reasons = {"": "class 'green', which has no training", "train/red": "two or more classes", "gone": "not a folder"}
    for folder, reason in reasons.items():
        assert run_command("pretrain", [str(classes / folder)]) == 1
        assert reason in capsys.readouterr().err
    assert run_command("pretrain", [str(classes), "--set", "freeze=2"]) == 1
    assert "would keep random weights" in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()
