import csv

import pytest
import torch
import yaml

from faceyolo.cli import run_command
from faceyolo.config.recipe import Recipe
from faceyolo.errors import InputError
from faceyolo.images import read_image
from faceyolo.models.checkpoint import load_checkpoint, save_checkpoint
from faceyolo.models.network import create_model
from faceyolo.training import folders
from faceyolo.training.learner import Learner
from faceyolo.training.run import train
from faceyolo.training.settings import Settings
from faceyolo.training.validation import Validation, Validator


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())


def test_one_epoch_with_yolov5_faces_flags_fills_the_runs_folder(tiny, cartoons, tmp_path, capsys):
    flags = f"--weights= --epochs 1 --batch_size 6 --img 64 96 --device cpu --cache-images --project {tmp_path}"
    assert run_command("train", [*flags.split(), "--cfg", str(tiny["scratch"]), "--data", str(cartoons)]) == 0
    printed, folder = capsys.readouterr().out, tmp_path / "exp"
    assert all(printed.count(words) == 1 for words in ("best possible recall", "mAP@.5:.95", "hard", "Finished"))
    assert [name for name in files(folder) if not name.startswith("events")] == [
        *("hyp.yaml", "model.yaml", "opt.yaml", "results.csv", "results.png"),
        *("train_batch0.jpg", "train_batch1.jpg", "weights/best.pt", "weights/last.pt"),
    ]
    assert read_image(folder / "results.png").std() > 0
    assert yaml.safe_load((folder / "hyp.yaml").read_text())["batch_size"] == 6

    (row,) = csv.DictReader((folder / "results.csv").read_text().splitlines())
    assert (float(row["epoch"]), float(row["step"]), float(row["loss/cls"])) == (1, 2, 0)  # each under its own name
    terms = [float(row[f"loss/{name}"]) for name in ("box", "obj", "landmark")]
    assert min(terms) > 0 and sum(terms) == pytest.approx(float(row["loss/total"]), abs=1e-6)


def test_best_follows_wider_ap(run, dataset, monkeypatch):
    scores, weights, validate = iter([0.2, 0.5, 0.3]), [], Validator.__call__

    def scripted(validator, network, stop):
        real = validate(validator, network, stop)
        assert real.fitness == pytest.approx(sum(real.figures[name] for name in ("easy", "medium", "hard")) / 3)
        weights.append(network.head.m[0].bias.clone())
        return Validation(real.figures, next(scores), "")

    monkeypatch.setattr(Validator, "__call__", scripted)
    best = load_checkpoint(run("scratch", epochs=3).folder / "weights/best.pt")
    assert [best.network.head.m[0].bias.equal(bias) for bias in weights] == [False, True, False]


def test_weights_without_cfg_train_their_own_architecture(tiny, run, tmp_path):
    start = create_model(tiny["fast"])
    save_checkpoint(tmp_path / "small.pt", start)
    trained = run(cfg="", weights=tmp_path / "small.pt", steps=1, set=["lr0=1e-9"]).learner.average
    torch.testing.assert_close(list(trained.parameters()), list(start.parameters()))


def test_a_backbone_replaces_that_of_the_weights(tiny, run, tmp_path):
    whole, donor = create_model(tiny["fast"]), create_model(tiny["fast"])
    save_checkpoint(tmp_path / "whole.pt", whole)
    save_checkpoint(tmp_path / "donor.pt", donor)
    trainer = run(weights=tmp_path / "whole.pt", backbone=tmp_path / "donor.pt", steps=1, set=["lr0=1e-9"])
    wanted = [weight for row in [*list(donor.model)[:-1], whole.head] for weight in row.parameters()]
    torch.testing.assert_close(list(trainer.learner.average.parameters()), wanted)


@pytest.mark.parametrize("rows", [2, 4])
def test_frozen_rows_keep_their_weights_and_statistics(run, kind, rows):
    start = run(kind, steps=1).folder / "weights/last.pt"
    end = run(kind, steps=3, weights=start, set=[f"freeze={rows}"]).folder / "weights/last.pt"
    before, after = (load_checkpoint(path).network.model for path in (start, end))
    same = [all(map(torch.equal, before[n].state_dict().values(), after[n].state_dict().values())) for n in range(5)]
    assert same == [True] * rows + [False] * (5 - rows)


def test_a_row_that_the_weights_do_not_fill_cannot_be_frozen(run):
    start = run(steps=1).folder / "weights/last.pt"
    wider = f"backbone={[[-1, 1, 'Conv', [width, 3, 2]] for width in (8, 32, 24, 24)]}"
    with pytest.raises(InputError, match="fills row 1"):
        run(steps=1, weights=start, set=["freeze=2", wider])


def test_minutes_end_a_run_by_the_clock(run, after_update, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("faceyolo.training.trainer.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    after_update(2, lambda _: now.__setitem__(0, 45.0))
    after_update(5, lambda _: now.__setitem__(0, 61.0))
    trainer = run(minutes=1, set=["lr0=0.01", "lrf=0", "flat_share=0", "schedule=linear"])
    assert [(row["step"], row["lr"]) for row in trainer.progress.history] == [(3, pytest.approx(0.0025)), (5, 0)]
    assert "val/hard" in trainer.progress.history[-1]


def test_nosave_and_notest_wait_for_the_end(run, after_update, tmp_path):
    seen = []
    after_update(3, lambda _: seen.append(list(tmp_path.rglob("*.pt"))))
    trainer = run("scratch", epochs=2, nosave=True, notest=True)
    assert seen == [[]]
    assert ["val/P" in row for row in trainer.progress.history] == [False, True]
    assert load_checkpoint(trainer.folder / "weights/last.pt").training["progress"]["step"] == 6


def test_adam_keeps_a_decoupled_decay_decoupled(run):
    assert [run(kind, steps=1, adam=True).learner.recipe.optimizer for kind in ("scratch", "fast")] == ["adam", "adamw"]


def test_an_earlier_run_is_kept_unless_asked_and_then_goes_whole(run, stopped_run):
    folder = run(steps=4).folder
    saved = (folder / "weights/last.pt").read_bytes()
    assert run(steps=1).folder.name == "exp2"
    with pytest.raises(InputError, match="its own input"):
        run(steps=1, weights=folder / "weights/best.pt", exist_ok=True)
    assert (folder / "weights/last.pt").read_bytes() == saved

    (folder / "notes.txt").write_text("mine")
    stopped_run(updates=1, name="exp", exist_ok=True)
    assert files(folder) == ["hyp.yaml", "model.yaml", "notes.txt", "opt.yaml", "train_batch0.jpg", "weights/last.pt"]


def test_exist_ok_spares_files_that_no_run_wrote(run, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="which no earlier run wrote"):
        run(steps=1, project=tmp_path.parent, name=tmp_path.name, exist_ok=True)
    assert files(tmp_path) == ["results.csv"]


def test_two_runs_cannot_share_a_folder(run, after_update, tmp_path, monkeypatch):
    def intrude(_):
        for second in (lambda: run(exist_ok=True), lambda: train(resume=True, project=tmp_path / "runs")):
            with pytest.raises(InputError, match="still training"):
                second()
        refused.append(files(tmp_path / "runs/exp"))

    refused = []
    monkeypatch.setattr(folders, "LOCK_PATIENCE", 0)
    after_update(1, intrude)
    assert run(steps=2).progress.step == 2
    assert "weights/last.pt" in refused[0]


def test_a_batch_of_one_cell_is_explained(run):
    with pytest.raises(InputError, match="raise --batch-size or --img-size"):
        run(cfg="faceyolo-n", steps=1, batch_size=1, img_size=32)


def test_a_tilde_is_home_only_where_a_shell_would_say_so(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    assert run(steps=1, project="~/runs").folder == tmp_path / "home/runs/exp"
    assert train(resume="~/runs/exp/weights", steps=2).progress.step == 2
    assert run(steps=1, project="~no-such-user").folder.name == "exp"


def out_of_gpu_memory(*_, **__):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.mark.parametrize("fail", [out_of_gpu_memory, lambda *_, **__: torch.empty(2**60, dtype=torch.uint8)])
def test_running_out_of_memory_is_explained(run, monkeypatch, fail):
    monkeypatch.setattr(Learner, "learn_from", fail)
    with pytest.raises(InputError, match=r"out of memory.*smaller --batch-size"):
        run(steps=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--epochs 1 --steps 1", "only one of"),
        ("--set lr=0.1", "did you mean 'lr"),
        ("--set lr0", "key=value"),
        ("--set names=null nc=3", "follow the data"),
        ("--set loss={}", "loss: Dictionary should have at least 1 item"),
        ("--set loss.landmarks=null", "did you mean 'landmark'"),
        ("--set loss.bbox.gain=2", "did you mean 'box'"),
        ("--set recipe=hyp.scratch", "with --hyp"),
        ("--set landmarks=3", "follow the data"),
        ("--set mosaic=0", "mosaic belongs to the mosaic sampler, and this run uses the crops sampler"),
        ("--set tilt_share=0 sampler=mosaic", "tilt_share belongs to the crops sampler"),
        ("--set freeze=2", "would keep random weights"),
        ("--set freeze=5", "has 4 rows before its head"),
        ("--rect", "belong to the mosaic sampler"),
        ("--device cpu,", "different GPUs"),
        ("--resume", "holds no run"),
    ],
)
def test_bad_flags_get_one_line_and_no_folder(tiny, cartoons, tmp_path, capsys, flags, message):
    words = ["--cfg", str(tiny["fast"]), "--data", str(cartoons), "--project", str(tmp_path), *flags.split()]
    assert run_command("train", words) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_samplers_key_may_come_before_the_choice_of_that_sampler(run):
    recipe = run(steps=1, notest=True, set=["mixup=0.25", "sampler=mosaic"]).learner.recipe
    assert (recipe.sampler, recipe.mixup) == ("mosaic", 0.25)


def test_the_manual_explains_every_flag_and_recipe_key(root):
    manual = (root / "docs/training.md").read_text(encoding="utf-8")
    names = [f"`{key}`" for key in Recipe.model_fields] + [
        f"`--{name.replace('_', '-')}" for name in Settings.model_fields
    ]
    assert [name for name in names if name not in manual] == []
