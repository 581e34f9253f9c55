import json
import shutil

import numpy as np
import pytest
import torch
import yaml

from faceyolo.cli import run_command
from faceyolo.errors import InputError
from faceyolo.images import read_image
from faceyolo.inference.detector import FaceDetector
from faceyolo.models.checkpoint import load_checkpoint, save_checkpoint
from faceyolo.models.network import create_model
from faceyolo.training.run import train


@pytest.fixture
def relabelled(dataset, tmp_path):
    """The cartoons with YOLO labels: `row(number, box, landmarks)` gives a face's values, in fractions."""

    def relabelled(row, **keys):
        for split, images in (("train", dataset.train), ("val", dataset.val)):
            (tmp_path / split).mkdir()
            for image in images:
                size, lines = np.array([image.width, image.height]), []
                for number, (box, points) in enumerate(zip(image.faces.boxes, image.faces.landmarks, strict=True)):
                    low, high = box.reshape(2, 2) / size
                    lines.append(" ".join(map(str, row(number, [*(low + high) / 2, *high - low], points / size))))
                shutil.copy(image.path, tmp_path / split)
                (tmp_path / split / f"{image.path.stem}.txt").write_text("\n".join(lines))
        (tmp_path / "data.yaml").write_text(yaml.safe_dump({"train": "train", "val": "val"} | keys))
        return tmp_path / "data.yaml"

    return relabelled


def boxes_only(_, box, __):
    return [0, *box]


def seventeen_points(_, box, points):
    return [0, *box, *np.column_stack([np.resize(points, (17, 2)), np.arange(17) % 3]).flat]


def detect(trainer, dataset):
    return FaceDetector(load_checkpoint(trainer.folder / "weights/last.pt").network, 64, conf=0)(dataset.val[0].path)


def test_box_only_labels_give_a_model_without_landmarks(run, kind, relabelled, dataset):
    faces = detect(run(kind, data=relabelled(boxes_only), steps=2), dataset)
    assert len(faces) and faces.landmarks.shape[1:] == (0, 2)


def test_the_official_list_alone_trains_and_its_invalid_faces_are_ignored(run, cartoons, tmp_path):
    data = shutil.copytree(cartoons, tmp_path / "data", ignore=shutil.ignore_patterns("label.txt"))
    (official,) = data.rglob("wider_face_train_bbx_gt.txt")
    rows = [line.split() for line in official.read_text().splitlines()]
    for row in [row for row in rows if len(row) == 10][::2]:
        row[7] = "1"
    official.write_text("\n".join(map(" ".join, rows)))
    trainer = run("scratch", data=data, steps=2)
    assert trainer.learner.average.config.landmarks == 0
    assert len(trainer.sampler[0].targets.ignored_boxes) and len(trainer.sampler[0].targets)


@pytest.mark.parametrize("flip_idx", [None, list(range(17))[::-1]])
def test_seventeen_landmarks_train_and_flip_only_in_a_known_order(run, kind, relabelled, dataset, flip_idx):
    trainer = run(kind, data=relabelled(seventeen_points, kpt_shape=[17, 3], flip_idx=flip_idx), steps=2)
    assert detect(trainer, dataset).landmarks.shape[1:] == (17, 2)
    assert trainer.progress.history[-1]["loss/landmark"] > 0
    assert (trainer.sampler.flip_order, trainer.learner.recipe.fliplr) == (flip_idx, 0.5 if flip_idx else 0)


@pytest.mark.parametrize("count", [4, 17, 68])
def test_any_landmark_count_is_trained_scored_and_detected_by_the_scripts(tiny, relabelled, tmp_path, count):
    data = relabelled(lambda _, box, points: [0, *box, *np.resize(points, 2 * count)], kpt_shape=[count, 2])
    flags = f"--cfg {tiny['fast']} --data {data} --steps 1 --project {tmp_path} --device cpu"
    assert run_command("train", flags.split()) == 0
    assert (tmp_path / "exp/weights/best.pt").is_file()
    flags = f"--weights {tmp_path}/exp/weights/last.pt --source {min(tmp_path.glob('val/*.jpg'))} --project {tmp_path}"
    assert run_command("detect", f"{flags} --name found --img-size 64 --conf 0 --backend torch".split()) == 0
    (record,) = json.loads((tmp_path / "found/faces.json").read_text())
    assert {len(face["landmarks"]) for face in record["faces"]} == {count}


def test_labels_as_people_save_them_train_the_same_weights_as_clean_ones(tiny, run, relabelled, tmp_path, capsys):
    data = relabelled(lambda _, box, points: [0, *box, *points.flat], val=None)
    clean = run(data=data, steps=2).learner.average
    for labels in sorted(tmp_path.glob("train/*.txt")):
        rows = [line.split() for line in labels.read_text().splitlines()]
        pose = [row[:5] + [f"{x} {y} 2" for x, y in zip(row[5::2], row[6::2], strict=True)] for row in rows]
        lines = ["\t".join(row) + " " for row in (*pose, pose[0])] + ["", "0 .5 .5 0 .2"]
        labels.with_suffix(".jpg.rf.1.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
        labels.with_suffix(".jpg").rename(labels.with_suffix(".jpg.rf.1.JPG"))
        labels.unlink()

    flags = f"--cfg {tiny['fast']} --data {data} --steps 2 --project {tmp_path} --device cpu".split()
    assert run_command("train", flags) == 0
    messages = capsys.readouterr().err
    assert "duplicate rows merged: 12" in messages and "without width or height dropped: 12" in messages
    messy = load_checkpoint(tmp_path / "exp/weights/last.pt").network
    torch.testing.assert_close(messy.state_dict(), clean.state_dict(), rtol=0, atol=0)

    labels.with_suffix(".jpg.rf.1.txt").write_text("0 .5 .5 .2 .2\n0 100 100 50 60")
    assert run_command("train", flags) == 1
    assert ".jpg.rf.1.txt:2: these look like pixels" in capsys.readouterr().err


@pytest.mark.parametrize("padding", ["", " 0" * 10], ids=["only validation has landmarks", "zeros stand for none"])
def test_landmarks_that_no_training_face_has_are_not_passed_off_as_real(tiny, run, relabelled, tmp_path, padding):
    data = relabelled(lambda _, box, points: [0, *box, *points.flat])
    for labels in tmp_path.glob("train/*.txt"):
        labels.write_text("".join(" ".join(row.split()[:5]) + padding + "\n" for row in labels.read_text().split("\n")))
    trainer = run(data=data, steps=1)
    assert trainer.learner.average.config.landmarks == 0
    assert train(resume=trainer.folder, steps=2).progress.step == 2

    save_checkpoint(tmp_path / "blind.pt", create_model(tiny["fast"]))
    with pytest.raises(InputError, match="its landmarks cannot be kept"):
        run(data=data, weights=tmp_path / "blind.pt", steps=1)


@pytest.mark.parametrize("line", ["loss.landmark=null", "loss.landmark.gain=0", "landmark=0"])
def test_landmarks_that_no_term_trains_are_not_passed_off_as_real(run, dataset, line):
    assert detect(run(steps=1, notest=True, set=[line]), dataset).landmarks.shape[1:] == (0, 2)


def test_landmarks_can_be_left_out(run, relabelled):
    data = relabelled(seventeen_points, kpt_shape=[17, 3], flip_idx=list(range(17)))
    assert run(data=data, steps=1, set=["landmarks=0"]).learner.average.config.landmarks == 0


def test_two_classes_one_without_landmarks_train_and_are_reported(run, kind, relabelled, caplog):
    data = relabelled(lambda n, box, points: [1, *box] if n % 2 else [0, *box, *points.flat], names=["face", "$mask"])
    trainer = run(kind, data=data, steps=2)
    assert trainer.learner.average.config.class_names == ["face", "$mask"]
    assert trainer.progress.history[-1]["loss/cls"] > 0
    assert "  face: " in caplog.text and "  $mask: " in caplog.text
    assert run(kind, data=data, steps=1, single_cls=True).learner.average.config.nc == 1


def test_a_model_learns_and_keeps_its_landmarks_through_fine_tuning_on_boxes(run, relabelled):
    longer = ["crops_per_image=1000", "ema_decay=0.9", "lr0=0.02", "closeup_every=0"]
    first = run(steps=250, img_size=128, set=longer)
    before = first.progress.history[-1]
    assert before["val/easy"] > 0.15 and before["val/landmark error"] < 15

    tuned = run(
        data=relabelled(boxes_only), weights=first.folder / "weights/last.pt", steps=60, img_size=128, set=longer
    )
    assert tuned.progress.history[-1]["loss/landmark"] > 0
    assert first.validator(tuned.learner.average).figures["landmark error"] < 1.25 * before["val/landmark error"]
    assert train(resume=tuned.folder, steps=61).learner.average.config.landmarks == 5


def test_landmarks_that_cannot_be_kept_are_not_lost_in_silence(tiny, run, relabelled, tmp_path):
    save_checkpoint(tmp_path / "blind.pt", create_model(tiny["fast"]))
    with pytest.raises(InputError, match="--set landmarks=0"):
        run(data=relabelled(boxes_only), weights=tmp_path / "blind.pt", steps=1)


def test_an_unreadable_picture_is_named_once_and_the_run_goes_on(run, kind, relabelled, tmp_path, caplog):
    data = relabelled(boxes_only)
    broken = [min(tmp_path.glob(f"{split}/*.jpg")) for split in ("train", "val")]
    for path in broken:
        path.write_bytes(path.read_bytes()[:1500])  # the header stays, so the data set lists it
        with pytest.raises(InputError):
            read_image(path)
    assert run(kind, data=data, steps=9, notest=True).progress.step == 9
    assert [caplog.text.count(path.name) for path in broken] == [1, 1]


def test_a_vanished_disk_ends_the_run(run, relabelled, after_update, tmp_path):
    after_update(1, lambda _: shutil.rmtree(tmp_path / "train"))
    with pytest.raises(InputError, match="most of the training pictures cannot be read"):
        run("scratch", data=relabelled(boxes_only), epochs=3)


def test_a_run_needs_faces_but_no_validation_pictures(run, relabelled, tmp_path):
    data = relabelled(boxes_only, val=None)
    assert [path.name for path in run(data=data, steps=1).folder.rglob("*.pt")] == ["last.pt"]
    for labels in tmp_path.glob("train/*.txt"):
        labels.write_text("")
    with pytest.raises(InputError, match="no labelled training faces"):
        run(data=data, steps=1)
