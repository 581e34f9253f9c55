import errno
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch

from faceyolo.errors import InputError
from faceyolo.inference.detector import FaceDetector
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.training import logbook
from faceyolo.training.run import train
from faceyolo.training.validation import Validator


class Killed(BaseException):
    """Stands for SIGKILL: nothing catches it."""


def kill(*_):
    raise Killed


def saved_step(folder):
    return load_checkpoint(folder / "weights/last.pt").training["progress"]["step"]


def rows(trainer):
    return [pytest.approx(row | {"seconds": 0}) for row in trainer.progress.history]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_run_resumes_exactly(run, stopped_run, kind, number, assert_same_weights):
    handler, unbroken = signal.getsignal(number), run(kind, epochs=3)
    folder = stopped_run(kind, updates=5, number=number, epochs=3)
    assert signal.getsignal(number) == handler
    assert saved_step(folder) % 3, "stopped within an epoch"
    resumed = train(resume=folder)
    assert_same_weights(folder, unbroken.folder)
    assert [row | {"seconds": 0} for row in resumed.progress.history] == rows(unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_also_reaches_the_loader_workers_saves(run, after_update, tmp_path, number):
    others = set(multiprocessing.active_children())

    def signal_workers(_):
        (worker,) = set(multiprocessing.active_children()) - others
        os.kill(worker.pid, number)

    after_update(1, signal_workers)
    after_update(8, lambda _: os.kill(os.getpid(), number))
    with pytest.raises(KeyboardInterrupt):
        run(steps=20, workers=1)
    assert saved_step(tmp_path / "runs/exp") == 8
    assert set(multiprocessing.active_children()) == others


def test_a_signal_cuts_validation_short(run, tmp_path, monkeypatch):
    detect = FaceDetector.map
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FaceDetector, "map", lambda *args: os.kill(os.getpid(), signal.SIGINT) or detect(*args))
        run(steps=2)
    assert not (tmp_path / "runs/exp/weights/best.pt").exists()
    (row,) = train(resume=tmp_path / "runs/exp").progress.history
    assert row["step"] == 2 and "val/hard" in row


@pytest.mark.parametrize("moment", [(logbook, "draw_batch"), (Validator, "__call__"), (logbook, "write_table")])
def test_a_killed_run_resumes_to_the_same_weights_and_table(run, tmp_path, monkeypatch, moment, assert_same_weights):
    unbroken, folder = run(steps=3), tmp_path / "runs/killed"
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(*moment, kill)
        run(steps=3, name="killed")
    for partial in ("weights/.last.123.partial.pt", ".results.123.partial.csv"):
        (folder / partial).write_text("half")

    resumed = train(resume=True, project=tmp_path / "runs")
    assert_same_weights(folder, unbroken.folder)
    assert [row | {"seconds": 0} for row in resumed.progress.history] == rows(unbroken)
    assert len((folder / "results.csv").read_text().splitlines()) == 2
    assert (folder / "weights/best.pt").exists() and not list(folder.rglob("*partial*"))


def test_a_long_epoch_is_saved_along_the_way(run, after_update, tmp_path, monkeypatch):
    monkeypatch.setattr("faceyolo.training.trainer.SAVE_SECONDS", -1)
    after_update(3, kill)
    with pytest.raises(Killed):
        run(steps=5)
    assert saved_step(tmp_path / "runs/exp") == 2


def test_a_full_disk_leaves_the_checkpoint_whole(run, after_update, tmp_path, monkeypatch):
    write = Path.write_bytes

    def write_half(path, data):
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    after_update(4, lambda _: monkeypatch.setattr(Path, "write_bytes", write_half))
    with pytest.raises(InputError, match=r"last\.pt.*No space left"):
        run(epochs=3)
    assert saved_step(tmp_path / "runs/exp") == 3
    assert [path.name for path in (tmp_path / "runs/exp/weights").iterdir()] == ["last.pt"]


@pytest.mark.parametrize(("update", "message"), [(4, r"the loss \(box.*lr0"), (6, "is not finite")])
def test_divergence_stops_the_run_and_spares_the_checkpoint(run, after_update, tmp_path, update, message):
    def poison(learner):
        for network in (learner.network, learner.average):
            next(network.parameters()).data.fill_(torch.nan)

    after_update(update, poison)
    with pytest.raises(InputError, match=message):
        run(epochs=3)
    assert saved_step(tmp_path / "runs/exp") == 3


def test_a_finished_run_can_be_extended_but_not_shortened(run):
    folder = run(steps=4).folder
    assert train(resume=folder).progress.step == 4
    with pytest.raises(InputError, match=r"has had 4 steps.*must be greater"):
        train(resume=folder, steps=3)
    before = load_checkpoint(folder / "weights/last.pt").network.head.m[0].weight
    extended = train(resume=folder, epochs=3)
    assert [row["step"] for row in extended.progress.history] == [3, 4, 6, 9]
    assert not extended.learner.average.head.m[0].weight.equal(before)


def test_the_same_command_resumes_its_own_run_from_anywhere(run, stopped_run, tmp_path, monkeypatch):
    monkeypatch.chdir(run(steps=1).folder)
    folder = stopped_run(steps=3, weights="weights/best.pt")
    run(steps=1, name="later")
    assert run(resume=True, steps=3, weights="weights/best.pt", name="stopped").folder == folder
    monkeypatch.chdir(tmp_path)
    assert train(resume=folder, steps=4).progress.step == 4
    with pytest.raises(InputError, match="--seed cannot change"):
        train(resume=folder, seed=1)
    with pytest.raises(InputError, match="no training state"):
        train(resume=shutil.copy(folder / "weights/best.pt", folder / "weights/last.pt"))


def test_data_may_move_but_changes_only_when_named(run, stopped_run, cartoons, tmp_path):
    data = shutil.copytree(cartoons, tmp_path / "data")
    folder = stopped_run(data=data, steps=3)
    moved = data.rename(tmp_path / "moved")
    assert train(resume=folder, data=moved).progress.step == 3

    next(moved.glob("WIDER_train/images/*/*.jpg")).unlink()
    with pytest.raises(InputError, match=r"the train labels .* have changed"):
        train(resume=folder, steps=4)
    assert len(train(resume=folder, steps=4, data=moved).sampler.images) == 11

    (tmp_path / "other.yaml").write_text("path: moved\nnames: [face, mask]")
    with pytest.raises(InputError, match=r"learns \['face'\]"):
        train(resume=folder, steps=5, data=tmp_path / "other.yaml")


def test_a_checkpoint_without_checksums_or_sums_resumes(run, stopped_run, assert_same_weights):
    unbroken, folder = run(steps=4), stopped_run(steps=4)
    contents = torch.load(folder / "weights/last.pt")
    for key in ("label_checksums", "epoch_sums"):
        del contents["training"]["progress"][key]
    torch.save(contents, folder / "weights/last.pt")
    train(resume=folder)
    assert_same_weights(folder, unbroken.folder)
