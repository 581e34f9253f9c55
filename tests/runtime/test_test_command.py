import pytest

from faceyolo.cli import run_command
from faceyolo.evaluation.prediction_files import read_prediction
from faceyolo.images import read_image, write_image

NAMES = ["0--Parade/a.b.txt", "1--人脸/[c].txt"]


@pytest.fixture
def wider(tmp_path, photo):
    write_image(tmp_path / "wider/WIDER_val/images/0--Parade/a.b.JPG", photo)
    write_image(tmp_path / "wider/WIDER_val/images/1--人脸/[c].jpg", photo * 0)
    write_image(tmp_path / "wider/WIDER_train/images/0--Parade/d.jpg", photo)
    (tmp_path / "wider/WIDER_val/images/0--Parade/._a.b.JPG").write_text("litter")
    return tmp_path / "wider"


@pytest.fixture
def predict(released, tmp_path):
    def run(folder, *flags):
        common = ["--weights", released, "--img-size", 320, "--conf-thres", 0.6, "--save_folder", tmp_path / "out"]
        return run_command("test", list(map(str, [*common, "--dataset_folder", folder, *flags])))

    return run


def written(tmp_path):
    return sorted(path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.glob("out/*/*"))


@pytest.mark.parametrize("below", ["", "WIDER_val", "WIDER_val/images"])
def test_each_image_gets_a_file(predict, wider, below, tmp_path, detector):
    assert predict(wider / below) == 0
    assert written(tmp_path) == NAMES
    ((left, top, right, bottom),) = detector(read_image(next(wider.rglob("a.b.JPG")))).boxes
    rows = read_prediction(tmp_path / "out" / NAMES[0])
    assert rows[0, :4] == pytest.approx([left, top, right - left, bottom - top], abs=0.01)
    assert len(read_prediction(tmp_path / "out" / NAMES[1])) == 0


def test_a_flat_folder_takes_its_events_from_a_list(predict, photo, tmp_path, capsys):
    for name in ("a.b.jpg", "[c].jpg"):
        write_image(tmp_path / "flat" / name, photo)
    listing = tmp_path / "wider_val.txt"
    assert predict(tmp_path / "flat") == 1 and "--folder_pict" in capsys.readouterr().err
    for text, message in [("a.b.jpg", "line 1"), ("../a.b.jpg", "line 1"), ("e/a.b.jpg", "does not name 1 image")]:
        listing.write_text(text)
        assert predict(tmp_path / "flat", "--folder_pict", listing) == 1 and message in capsys.readouterr().err
    listing.write_bytes("\ufeff/0--Parade/a.b.jpg \r\n\r\n1--人脸\\[c].jpg\r\n".encode())
    assert predict(tmp_path / "flat", "--folder_pict", listing) == 0
    assert written(tmp_path) == NAMES


def test_the_advice_names_the_ground_truth_at_hand(predict, wider, capsys):
    (wider / "ground_truth").mkdir()
    assert predict(wider) == 0 and f"--gt {wider}" in capsys.readouterr().out


def test_no_image_is_an_error(predict, tmp_path, capsys):
    assert predict(tmp_path) == predict(tmp_path / "nowhere") == 1
    assert "found no image" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_stale_files_never_stay(predict, wider, tmp_path, capsys):
    predict(wider)
    (tmp_path / "out/.DS_Store").touch()
    next(wider.rglob("a.b.JPG")).write_bytes(b"")
    assert predict(wider) == 1 and "a.b.JPG" in capsys.readouterr().err
    assert written(tmp_path) == NAMES[1:]
    assert predict(wider / "WIDER_train") == 0
    assert written(tmp_path) == ["0--Parade/d.txt"]


def test_a_failed_start_keeps_the_earlier_predictions(predict, wider, tmp_path):
    predict(wider)
    assert predict(wider, "--weights", "missing.pt") == 1 and written(tmp_path) == NAMES


@pytest.mark.parametrize(("after_a_test", "name"), [(False, NAMES[0]), (True, "0--Parade/notes.txt")])
def test_a_folder_with_other_files_is_left_alone(predict, wider, tmp_path, capsys, after_a_test, name):
    if after_a_test:
        predict(wider)
    (path := tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    before = written(tmp_path)
    assert predict(wider) == 1 and "did not write" in capsys.readouterr().err
    assert (path.read_text(), written(tmp_path)) == ("mine", before)
