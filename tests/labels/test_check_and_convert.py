import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from faceyolo.cli import run_command
from faceyolo.cli.convert import FORMATS
from faceyolo.data.converting import ONE_CLASS_FORMATS, PER_PICTURE_FORMATS, convert_dataset
from faceyolo.data.dataset import load_dataset, read_dataset
from faceyolo.data.records import Annotations, Dataset, LabelledImage
from faceyolo.images import image_size

BOX = "0 .5 .5 .2 .2"


def assert_same_labels(original, converted, form, tolerance):
    by_file = {image.path.resolve(): image.faces for image in converted}
    assert len(by_file) == len(original)
    for image in original:
        before, after = image.faces, by_file[image.path.resolve()]
        assert after.ignored.sum() == (0 if form in PER_PICTURE_FORMATS else before.ignored.sum())
        before, after = before[~before.ignored], after[~after.ignored]
        assert_allclose(after.boxes, before.boxes, atol=tolerance)
        assert_array_equal(after.labels, before.labels)
        assert after.visible.sum() == (0 if form == "wider" else before.visible.sum())
        if after.visible.any():
            assert_array_equal(after.visible, before.visible)
            assert_allclose(after.landmarks, before.landmarks, atol=tolerance)


@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), landmarks=st.sampled_from([0, 1, 4, 5, 17]))
def test_round_trip(lay_out, form, seed, landmarks):
    random = np.random.default_rng(seed)
    names = ["no"] if form in ONE_CLASS_FORMATS else ["no", "人: $x$", "1e3"]
    pictures = ["one/a b 1 2.jpg", "two/a b 1 2.jpg", "two/images/人.jpg.rf.JPG"]
    folder, images = lay_out(dict.fromkeys(pictures)), []
    for name in pictures:
        count = random.integers(4)
        corner, visible = random.uniform(0, 50, (count, 2)), random.random((count, landmarks)) < 0.7
        boxes = np.hstack([corner, corner + random.uniform(2, 50, (count, 2))]).astype(np.float32)
        points = (random.uniform(0, 100, (count, landmarks, 2)) * visible[..., None]).astype(np.float32)
        faces = Annotations(boxes, random.integers(len(names), size=count), points, visible, random.random(count) < 0.3)
        images.append(LabelledImage(folder / name, 200, 100, faces))
    convert_dataset(Dataset(images, images[:1], names, landmarks, None, None), folder / "out", form)
    converted, findings = read_dataset(folder / "out")
    assert (converted.names, findings) == (names, [])
    assert_same_labels(images, converted.train, form, 2e-3)
    assert_same_labels(images[:1], converted.val, form, 2e-3)


def test_wider_survives_a_chain_of_formats(wider_sample, tmp_path, capsys):
    original, source = load_dataset(wider_sample), wider_sample
    for form in ("coco", "scrfd", "retinaface", "pose", "yolo"):
        assert run_command("convert", [str(source), str(tmp_path / form), "--to", form]) == 0
        source = tmp_path / form
        converted = load_dataset(source / "data.yaml")
        assert_same_labels(original.train + original.val, converted.train + converted.val, form, 5e-3)
        assert converted.ground_truth == source / "ground_truth"
    assert "24 were left out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("out", "form", "message"),
    [
        (".", "yolo", "already exists"),
        ("out", "scrfd", "one class"),
        ("out", "yolo", "share a label file"),
        ("images/out", "coco", "among the pictures"),
    ],
)
def test_convert_refuses_to_lose_or_change_anything(lay_out, capsys, out, form, message):
    rows = "# a.jpg\n1 2 3 4\n# a.png\n5 6 7 8"
    names = "train: label.txt\nnames: " + ("[a, b]" if form == "scrfd" else "[a]")
    folder = lay_out({"images/a.jpg": None, "images/a.png": None, "label.txt": rows, "data.yaml": names})
    before = set(folder.rglob("*"))
    assert run_command("convert", [str(folder), str(folder / out), "--to", form]) == 1
    assert message in capsys.readouterr().err
    assert set(folder.rglob("*")) == before


def test_check_reports_counts_repairs_and_overlap(lay_out, picture, tmp_path, capsys):
    rows = f"{BOX}{' .5 .5' * 5}\n{BOX}\n" + "0 .1 .1 0 .1\n" * 12
    files = {"train/a.jpg": None, "train/a.txt": rows, "val/copy.jpg": None, "val/copy.txt": ""}
    folder = lay_out(files | {"val/other.jpg": picture(shade=1), "val/other.txt": "0 .5 .5 1 1"})
    assert run_command("check", [str(folder), "--project", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    lines = {" ".join(line.split()) for line in printed.splitlines()}
    assert {"pictures 1 2", "without faces 0 1", "16 to 32 px 1 0", "96 to 256 px 0 1", "with landmarks 1 0"} <= lines
    assert {"pictures in both train and val: 1", f"{folder}/train/a.txt:2", "and 2 more"} <= lines
    assert "a.txt:14" in (tmp_path / "exp/report.txt").read_text()
    assert image_size(tmp_path / "exp/samples.jpg")[0] > 480


def test_check_finds_a_picture_that_is_cut_short(lay_out, picture, tmp_path, capsys):
    files = {f"{number:02}.jpg": None for number in range(40)} | {"00.txt": BOX, "01.jpg": picture()[:-60]}
    arguments = [str(lay_out(files)), "--project", str(tmp_path)]
    assert run_command("check", arguments) == 0
    assert run_command("check", [*arguments, "--decode"]) == 1
    assert "01.jpg: image file is truncated" in capsys.readouterr().out
