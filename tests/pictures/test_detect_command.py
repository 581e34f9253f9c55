import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from faceyolo.images import read_image, write_image
from faceyolo.inference.viewer import require_display

RUN = Path("runs/detect/exp")
ADD_TO_RUN = ("--exist-ok", "--source")


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def lefts(records):
    return [round(record["faces"][0]["box"][0]) for record in records]


def test_a_photo_gives_a_picture_and_coordinates(detect, scene, capsys):
    write_image("人脸/지단 (1).png", scene())
    status, (record,) = detect("--source", "人脸/지단 (1).png", "--save_img")
    (face,) = record.pop("faces")
    source = str(Path("人脸/지단 (1).png").absolute())
    assert status == 0 and (face["box"], face["score"]) == ([20, 24, 52, 64], 0.9)
    assert record == {"source": source, "width": 128, "height": 96, "output": "지단 (1).png", "blurred": False}
    assert not np.array_equal(read_image(RUN / "지단 (1).png"), scene())
    assert str(RUN / "faces.json") in capsys.readouterr().out
    assert detect("--source", "人脸", "--nosave")[0] == 0 and files("runs/detect/exp2") == ["faces.json"]


def test_pictures_with_one_name_get_their_own_outputs(detect, scene):
    names = ["x/a.png", "y/a.png", "z/A.PNG", "x/a.bmp", "x/a.gif"]
    for left, name in enumerate(names):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(scene(left)[..., ::-1]).save(name)
    _, records = detect("--crops", "--source", *names)
    assert [record["output"] for record in records] == ["a.png", "a-2.png", "A-3.PNG", "a.bmp", "a.gif.png"]
    assert lefts(records) == [0, 1, 2, 3, 4] and len(files(RUN)) == 11
    assert read_image(RUN / records[1]["faces"][0]["crop"]).shape == (112, 112, 3)


def test_bad_files_are_named_and_the_rest_done(detect, scene, capsys):
    write_image("in/good.jpg", scene())
    write_image("in/one.png", scene()[:1, :1])
    write_image("in/thin.png", np.zeros((4000, 20, 3), np.uint8))
    bad = {"cut.jpg": Path("in/good.jpg").read_bytes()[:-100], "empty.jpg": b"", "empty.mp4": b"", "phone.heic": b"?"}
    for name, data in bad.items():
        Path("in", name).write_bytes(data)
    status, records = detect("--source", "in")
    assert status == 1 and files(RUN) == ["faces.json", "good.jpg", "one.png", "thin.png"]
    assert [Path(record["source"]).name for record in records if "error" in record] == list(bad)
    errors = capsys.readouterr().err
    assert all(name in errors for name in bad)


def test_a_picture_that_cannot_be_saved_is_an_error(detect, scene):
    write_image("in/sub/a.png", scene())
    write_image("in/z.png", scene())
    RUN.mkdir(parents=True)
    (RUN / "sub").touch()
    status, records = detect(*ADD_TO_RUN, "in")
    assert status == 1 and [record["output"] for record in records] == [None, "z.png"]


def test_a_mistyped_source_makes_no_folder(detect):
    assert detect("--source", "nothing.jpg") == (1, None) and not Path("runs").exists()


def test_inputs_and_other_files_are_never_overwritten(detect, scene):
    for name in ("a.png", "a-2.png"):
        write_image(RUN / name, scene())
    for _ in range(2):
        assert detect(*ADD_TO_RUN, RUN / "a.png")[1][0]["output"] == "a-3.png"
    drawn = (RUN / "a-3.png").read_bytes()
    assert detect(*ADD_TO_RUN, RUN)[0] == 0
    assert (RUN / "a-3.png").read_bytes() == drawn
    assert all(np.array_equal(read_image(RUN / name), scene()) for name in ("a.png", "a-2.png"))


@pytest.mark.parametrize("text", ['{"mine": 1}', '[\n  {"source": "a.png"}\n]\n'])
def test_someone_elses_json_is_kept(detect, scene, text):
    write_image(RUN / "a.png", scene())
    (RUN / "faces.json").write_text(text)
    assert detect(*ADD_TO_RUN, RUN)[0] == 1 and (RUN / "faces.json").read_text() == text


def test_exist_ok_replaces_the_same_source_and_keeps_others(detect, scene):
    write_image("a.png", scene(10))
    write_image("b.png", scene(20))
    detect("--crops", *ADD_TO_RUN, "a.png", "b.png")
    write_image("a.png", scene(30))
    assert lefts(detect(*ADD_TO_RUN, "a.png")[1]) == [20, 30]
    assert files(RUN) == ["a.png", "b.png", "crops/b.png/0.png", "faces.json"]


def test_earlier_outputs_are_not_taken_for_inputs_unless_named(detect, scene):
    write_image("a.png", scene())
    detect("--source", ".", "--crops")
    assert len(detect("--source", ".", run="runs/detect/exp2")[1]) == 1
    _, records = detect("--source", RUN, "--crops", run="runs/detect/exp3")
    assert [record["output"] for record in records] == ["a.png", "crops-2/a.png/0.png"]


@pytest.mark.parametrize("pattern", ["**", "**/*.png", "./**/*"])
def test_a_pattern_of_any_depth_leaves_out_earlier_outputs(detect, scene, pattern):
    write_image("photos/a.png", scene())
    detect("--source", "photos", "--crops")
    assert [record["output"] for record in detect("--source", pattern, run=f"{RUN}2")[1]] == ["photos/a.png"]
    assert len(detect("--source", f"{RUN}/{pattern}", run=f"{RUN}3")[1]) == 2


def test_blur_hides_doubtful_faces_and_leaves_no_copy(detect, scene):
    tags = Image.Exif()
    tags[0x010E] = "a thumbnail would lie here"
    Image.fromarray(scene(channel=1)).save("a.jpg", exif=tags, quality=100, subsampling=0)
    assert detect("--source", "a.jpg")[1][0]["faces"] == []
    assert detect("--blur", *ADD_TO_RUN, "a.jpg")[1][0]["faces"][0]["score"] == 0.2
    assert files(RUN) == ["a.jpg", "faces.json"] and b"Exif" not in (RUN / "a.jpg").read_bytes()
    assert np.abs(np.diff(read_image(RUN / "a.jpg")[30:58, 26:46].astype(int), axis=1)).max() < 25


def test_blur_takes_its_threshold_from_the_model(detect, scene, backend):
    write_image("a.png", scene(channel=1))
    backend.info = dataclasses.replace(backend.info, blur_conf=0.25)
    assert detect("--source", "a.png", "--blur")[1][0]["faces"] == []


def test_blur_looks_for_small_faces_in_big_pictures(detect, scene):
    write_image("a.bmp", scene(size=(1500, 100)))
    assert detect("--source", "a.bmp", "--img-size", "96", "--blur", "--tile", "0")[1][0]["faces"] == []
    assert lefts(detect(*ADD_TO_RUN, "a.bmp", "--img-size", "96", "--blur")[1]) == [20]


def test_blur_keeps_apart_from_unblurred_pictures(detect, scene, capsys):
    write_image("a.png", scene())
    write_image("b.png", scene())
    detect("--source", "a.png", "--crops")
    assert detect("--blur", *ADD_TO_RUN, "b.png")[0] == 1 and "is not blurred" in capsys.readouterr().err
    assert detect("--blur", *ADD_TO_RUN, "a.png")[0] == detect("--blur", *ADD_TO_RUN, "b.png")[0] == 0
    assert files(RUN) == ["a.png", "b.png", "faces.json"]
    with pytest.raises(SystemExit):
        detect("--source", "a.png", "--blur", "--crops")


def test_forgetting_blur_does_not_unblur_a_folder(detect, scene, capsys):
    write_image("a.png", scene())
    detect("--source", "a.png", "--blur")
    blurred = (RUN / "a.png").read_bytes()
    assert detect(*ADD_TO_RUN, "a.png")[0] == 1 and "add --blur" in capsys.readouterr().err
    assert (RUN / "a.png").read_bytes() == blurred


def test_other_classes_are_not_called_faces(detect, scene, backend, capsys):
    write_image("a.png", scene())
    backend.info = dataclasses.replace(backend.info, names=["person", "tie"])
    detect("--source", "a.png")
    assert "Found 1 object (person: 1) in 1 picture" in capsys.readouterr().out


def test_a_locked_subfolder_is_named_and_the_rest_done(detect, scene, monkeypatch):
    write_image("in/lost+found/a.png", scene())
    write_image("in/z.png", scene())
    scandir = os.scandir

    def refusing(folder):  # modes do not stop root, who may be running the tests
        if Path(folder).name == "lost+found":
            raise PermissionError
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    status, (locked, done) = detect("--source", "in")
    assert (status, done["output"]) == (1, "z.png") and "lost+found" in locked["error"]


def test_a_tilde_that_names_no_user_is_a_character(detect, scene):
    write_image("~a.png", scene())
    assert detect("--source", "~a.png", "--project", "~runs", run="~runs/exp")[1][0]["output"] == "~a.png"


def test_crops_without_landmarks_are_refused_before_any_work(detect, scene, backend, capsys):
    write_image("a.png", scene())
    backend.info = dataclasses.replace(backend.info, landmarks=0)
    assert detect("--source", "a.png", "--crops") == (1, None) and "five landmarks" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_viewing_without_a_display(detect, scene, monkeypatch, capsys):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    write_image("a.png", scene())
    assert detect("--source", "a.png", "--view-img") == (1, None) and "no display" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb")
def test_a_working_display_is_accepted(monkeypatch):
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
            assert require_display() is None
        finally:
            server.terminate()


def test_viewing_stops_at_q(detect, clip, monkeypatch):
    shown, keys = [], iter([-1, -1, ord("q")])
    monkeypatch.setattr("faceyolo.inference.viewer.require_display", lambda: None)
    monkeypatch.setattr(cv2, "imshow", lambda _, image: shown.append(image))
    monkeypatch.setattr(cv2, "waitKey", lambda _: next(keys))
    status, records = detect("--source", clip("v.mp4"), "--view-img")
    assert (status, len(records), len(shown)) == (0, 3, 3)


def test_real_weights_and_a_light_second_start(detect, shared, root, monkeypatch, tmp_path):
    import matplotlib.cbook

    monkeypatch.undo()  # the real backend
    portrait = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    weights = shared / "data/weights/yolov5n-0.5.pt"
    words = ["--weights", weights, "--source", portrait, "--img", "320", "--device", "cpu", "--project", tmp_path]
    status, (record,) = detect(*words, run=tmp_path / "exp")
    (face,) = record["faces"]
    assert status == 0 and face["landmarks"][2] == pytest.approx([265, 236], abs=12)

    script = (
        "import sys; from faceyolo.cli import run_command; assert not run_command('detect');"
        "assert not {'torch', 'pydantic', 'scipy', 'matplotlib', 'tqdm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, *words], cwd=root, check=True)


def test_hub_entries(backend, scene, root):
    import torch

    shipped = torch.hub.load(str(root), "faceyolo", source="local", conf=0.95)
    custom = torch.hub.load(str(root), "custom", "mine.pt", source="local")
    assert (len(shipped(scene())), len(custom(scene()))) == (0, 1)
