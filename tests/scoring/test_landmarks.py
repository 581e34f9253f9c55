import shutil

import numpy as np
import pytest

from faceyolo.cli import run_command
from faceyolo.errors import InputError
from faceyolo.evaluation.landmarks import read_crops
from faceyolo.images import write_image


@pytest.fixture
def listed(tmp_path):
    write_image(tmp_path / "my crop.png", np.zeros((100, 100, 3), np.uint8))

    def read(text, origin=0):
        (tmp_path / "landmarks.txt").write_bytes(text.encode())
        return read_crops(tmp_path / "landmarks.txt", origin)

    return read


def test_a_crop_lies_centred_and_unscaled_on_grey(listed):
    (crop,) = listed("\ufeffmy crop.png\t10 20 30 40 \r\n\r\n")
    expected = np.full((640, 640, 3), 114, np.uint8)
    expected[270:370, 270:370] = 0
    assert np.array_equal(crop.on_canvas(), expected)
    assert crop.points.tolist() == [[10, 20], [30, 40]]
    assert listed("my crop.png 10 20", origin=1)[0].points.tolist() == [[9, 19]]


def test_errors_are_of_the_best_face_and_capped_by_face(listed, make_faces):
    (crop,) = listed("my crop.png 10 20 30 40")
    near, far = [[283, 294], [300, 340]], [[280, 290], [300, 360]]
    faces = make_faces([[0, 0, 9, 9]] * 2, [0.3, 0.9], landmarks=[far, near])
    assert crop.errors(faces).tolist() == [5, 30]
    assert crop.errors(faces[0]).tolist() == crop.errors(faces[:0]).tolist() == [20, 20]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("my crop.png 1 2 3", "x y pairs"),
        ("my crop.png 1,5 2 3 4", "decimal points"),
        ("my crop.png 5 6", "1 points, where the first line has 2"),
        ("my crop.png .1 .2 .3 .4", "fractions"),
        ("my crop.png 5 6 -1 -1", "missing"),
        ("my crop.png 5 6 nan 8", "not a number"),
        ("other.png 5 6 7 8", "other.png"),
    ],
)
def test_a_bad_line_is_named(listed, line, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        listed(f"my crop.png 10 20 30 40\n{line}")


def mean_error(data, shared, capsys, *flags):
    weights = shared / "data/weights/yolov5n-0.5.pt"
    assert run_command("landmarks", [str(data), "--weights", str(weights), "--backend", "torch", *flags]) == 0
    output = capsys.readouterr().out
    assert "right mouth corner" in output
    return float(output.split("| all")[1].split("|")[1])


def test_the_command_on_aflw_crops(shared, tmp_path, capsys):
    lines = (shared / "data/aflw/landmarks.txt").read_text().splitlines()[:8]
    for line in lines:
        shutil.copy(shared / "data/aflw" / line.split()[0], tmp_path)
    (tmp_path / "landmarks.txt").write_text("\n".join(lines))
    assert 1 < mean_error(tmp_path, shared, capsys, "--one-based") < mean_error(tmp_path, shared, capsys) < 4


def test_the_command_on_a_validation_split(shared, tmp_path, capsys):
    name, *points = (shared / "data/aflw/landmarks.txt").read_text().splitlines()[1].split()
    for split in ("train", "val"):
        (tmp_path / split).mkdir()
        shutil.copy(shared / "data/aflw" / name, tmp_path / split / "a.jpg")
        (tmp_path / split / "a.txt").write_text(" ".join(["0 .47 .5 .62 .8", *(str(float(x) / 150) for x in points)]))
    (tmp_path / "data.yaml").write_text("train: train\nval: val\n")
    assert 0.5 < mean_error(tmp_path / "data.yaml", shared, capsys, "--img-size", "160") < 8


def test_a_split_without_landmarks_is_refused(wider_sample, capsys):
    assert run_command("landmarks", [str(wider_sample)]) == 1
    assert "no validation picture with labelled landmarks" in capsys.readouterr().err
