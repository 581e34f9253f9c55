import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from faceyolo.cli import run_command
from faceyolo.evaluation.prediction_files import write_prediction
from faceyolo.evaluation.widerface import load_ground_truth
from faceyolo.plotting import chart, is_our_chart

PERFECT = "Easy   Val AP: 1.0\nMedium Val AP: 1.0\nHard   Val AP: 1.0\n"


@pytest.fixture
def predictions(cartoon_wider, tmp_path, monkeypatch):
    """Perfect predictions with equal scores, and their ground truth, where a clone has them."""
    folder = tmp_path / "widerface_evaluate/widerface_txt"
    for name, (boxes, _) in load_ground_truth(cartoon_wider).images.items():
        write_prediction(folder, name, np.column_stack([boxes, np.ones(len(boxes))]))
    shutil.copytree(cartoon_wider / "ground_truth", tmp_path / "data/widerface/ground_truth")
    monkeypatch.chdir(tmp_path)
    return folder


def test_the_script_runs_from_a_bare_clone_without_torch(root, predictions):
    command = [sys.executable, "-E", "-X", "importtime", root / "widerface_evaluate/evaluation.py"]
    done = subprocess.run(command, cwd=predictions.parent, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(PERFECT)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"torch", "cv2", "matplotlib.pyplot"}
    assert is_our_chart(predictions.parent / "widerface_txt_pr_curves.png")


def test_defaults_work_from_the_root_and_stray_files_change_nothing(predictions, capsys):
    for folder in (predictions, next(predictions.iterdir())):
        (folder / ".DS_Store").write_bytes(b"\0\xff")
        (folder / "notes.txt").write_text("mine")
    assert run_command("evaluate", []) == 0
    assert capsys.readouterr().out.startswith(PERFECT)


def test_the_picture_lies_beside_a_folder_given_as_a_dot(predictions, cartoon_wider, monkeypatch):
    monkeypatch.chdir(predictions)
    assert run_command("evaluate", ["-p", ".", "-g", str(cartoon_wider)]) == 0
    assert (predictions.parent / "widerface_txt_pr_curves.png").is_file()


def test_a_missing_file_is_named_and_partial_is_labelled(predictions, capsys):
    missing = next(predictions.glob("*/*.txt"))
    missing.unlink()
    assert run_command("evaluate", []) == 1
    output = capsys.readouterr()
    assert missing.name in output.err and not output.out
    assert run_command("evaluate", ["--partial"]) == 0
    assert capsys.readouterr().out.count("(partial, 5 of 6 images)") == 3
    assert [path.name for path in predictions.parent.glob("*.png")] == ["widerface_txt_partial_pr_curves.png"]


def test_events_need_only_their_own_files(predictions, capsys):
    shutil.rmtree(next(predictions.glob("1--*")))
    assert run_command("evaluate", ["--events", "even"]) == 0
    assert "Hard   Val AP: 1.0  (partial, 3 of 6 images, even events)" in capsys.readouterr().out
    assert run_command("evaluate", ["--events", "odd"]) == 1


def test_only_our_own_picture_is_replaced(predictions, capsys):
    picture = predictions.parent / "widerface_txt_pr_curves.png"
    with chart(picture) as (_, (axes,)):
        axes.set_title(r"$\not mathtext$")
    earlier = picture.read_bytes()
    assert run_command("evaluate", []) == 0 and picture.read_bytes() != earlier
    picture.write_text("mine")
    assert run_command("evaluate", []) == 0 and picture.read_text() == "mine"
    assert "not saved" in capsys.readouterr().err


@pytest.mark.parametrize(("flag", "message"), [("-p", "no WIDER FACE validation predictions"), ("-g", ".mat files")])
def test_a_wrong_folder_is_explained(predictions, capsys, flag, message):
    Path("empty").mkdir()
    assert run_command("evaluate", [flag, "empty"]) == 1
    assert message in capsys.readouterr().err
