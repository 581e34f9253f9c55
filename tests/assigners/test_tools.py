"""`faceyolo assign`, the two scripts, and the example in the docs."""

import json
import re
import sys
from importlib import import_module

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

import faceyolo.assigners
from faceyolo.cli import run_command
from faceyolo.config.model import load_model_config
from faceyolo.config.recipe import Recipe
from faceyolo.data.dataset import load_dataset
from faceyolo.errors import InputError
from faceyolo.evaluation.widerface import load_ground_truth
from faceyolo.faces import Faces
from faceyolo.inference.detector import Detection
from faceyolo.losses.criterion import Criterion
from faceyolo.models.network import Network
from faceyolo.training.settings import apply_overrides


@pytest.fixture
def compare(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "utils")
    return import_module("compare_assigners")


def test_the_docs_example_is_an_assigner_once_saved_beside_the_others(root, tmp_path, monkeypatch, grid, faces, assign):
    text = (root / "docs/assigners.md").read_text(encoding="utf-8")
    (tmp_path / "best_overlap.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], encoding="utf-8")
    monkeypatch.setattr(faceyolo.assigners, "__path__", [*faceyolo.assigners.__path__, str(tmp_path)])
    try:
        chosen = assign("best_overlap", grid([8, 16], 128), faces([[48, 48, 72, 72]]), count=5)
    finally:
        del sys.modules.pop("faceyolo.assigners.best_overlap").BestOverlapAssigner.name  # no member for later tests
    assert chosen == {(0, 8, x, y) for x, y in ((60, 60), (52, 60), (68, 60), (60, 52), (60, 68))}


def test_assign_draws_and_counts_positives(cartoons, tmp_path, capsys):
    image = load_dataset(cartoons).val[1]
    words = [str(cartoons), "--image", image.path.stem, "--img-size", "128", "--project", str(tmp_path)]
    assert run_command("assign", [*words, "--assigners", "poto", "{type: atss, top_k: 4}"]) == 0
    heading, poto, atss, _ = capsys.readouterr().out.splitlines()
    assert heading == f"{image.path}: {len(image.faces)} faces"
    assert sum(map(int, re.findall(r"(\d+) at stride", poto))) == len(image.faces)
    assert atss.startswith("{type: atss, top_k: 4}: ") and atss.endswith("0 faces without one")
    pixels = np.asarray(Image.open(tmp_path / "exp/assignment.png").convert("RGB"), int)
    assert (pixels[..., 2] - pixels[..., 0] > 100).any()  # the first face's blue, on a grey picture


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--assigners", "atts"], "atss"),
        (["--assigners", "[1]"], "--assigners [1]"),
        (["--assigners", "{type: fcos, limits: [9]}"], "need 3 limits"),
        (["--image", "nobody.jpg"], "no labelled image is named nobody.jpg"),
    ],
)
def test_assign_refuses_with_the_reason(cartoons, tmp_path, capsys, words, reason):
    assert run_command("assign", [str(cartoons), "--cfg", "study", "--project", str(tmp_path), *words]) == 1
    assert reason in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_every_compared_rule_fits_the_model(compare):
    config = load_model_config(compare.MODEL).updated(width_multiple=0.125)
    for rule in compare.RULES:
        changed, _ = apply_overrides(compare.rule_lines(rule, config), config, Recipe())
        criterion = Criterion(changed, Recipe(), Network(changed).head.traits)
        assert criterion.branches[0].assigner.name == {"defcn": "poto", "yolov4": "yolov3"}.get(rule, rule)


def test_one_pass_scores_with_and_without_nms(compare, cartoons):
    dataset = load_dataset(cartoons)

    class FindsEachFaceTwice:
        iou = 0.4

        def map(self, paths):
            for number, (path, image) in enumerate(zip(paths, dataset.val, strict=True)):
                count = 2 * len(image.faces)
                scores = 0.9 - number / 5 - np.arange(count) / 100
                found = Faces(image.faces.boxes.repeat(2, 0), scores, np.zeros((count, 5, 2)), np.zeros(count, int))
                yield Detection(path, None, found, None)

    figures = compare.score(FindsEachFaceTwice(), dataset, load_ground_truth(cartoons))
    assert figures["nms"]["hard"] == figures["nms_even"]["hard"] == pytest.approx(1)
    assert 0.5 < figures["no_nms"]["hard"] < figures["no_nms_even"]["hard"] < 0.8


def test_the_comparison_keeps_finished_rules_and_leaves_busy_ones(compare, cartoons, tmp_path, capsys):
    words = ["--data", str(cartoons), "--out", str(tmp_path), "--device", "cpu", "--steps", "2"]
    words += ["--set", "img_size=64", "width_multiple=0.125", "depth_multiple=0.1"]
    with FileLock(tmp_path / ".atss.lock"):
        compare.main([*words, "--only", "atss", "poto"])
    assert "atss is with another process" in capsys.readouterr().out
    result, weights = tmp_path / "poto/result.json", tmp_path / "poto/weights/last.pt"
    assert json.loads(result.read_text())["positives"] == 1
    assert re.findall(r"`(\w+)`", (tmp_path / "comparison.md").read_text()) == ["poto"]
    assert (tmp_path / "comparison.png").is_file()

    trained = weights.stat().st_mtime_ns
    result.unlink()  # as after a kill during validation
    compare.main([*words, "--only", "poto"])
    assert result.is_file() and weights.stat().st_mtime_ns == trained

    with pytest.raises(InputError, match="repeat those flags"):
        compare.main([*words, "--seed", "1"])
    with pytest.raises(InputError, match="holds other files"):
        compare.claim(tmp_path / "poto", {})
