"""Two real processes on the CPU, talking over gloo on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from copy import deepcopy
from dataclasses import replace

import cv2
import psutil
import pytest
import torch
from torch import distributed as dist

from faceyolo.config.recipe import Recipe
from faceyolo.errors import InputError
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.models.network import create_model
from faceyolo.training.learner import Learner
from faceyolo.training.ranks import Ranks, joined_ranks
from faceyolo.training.run import train
from faceyolo.training.validation import Validator

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or torch.cuda.is_available(), reason="forks, which autograd forbids where there is a GPU"
)
CPU = torch.device("cpu")
PATIENCE = 900  # seconds, after which a deadlock fails the test; on a busy machine, starting torchrun takes minutes


def on_two_ranks(work):
    """Call `work(rank)` in two forked processes, in the environment that torchrun would give them."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def main(rank):
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), GLOO_SOCKET_IFNAME="lo")
        torch.set_num_threads(1)
        cv2.setNumThreads(0)
        signal.alarm(PATIENCE)
        work(rank)

    processes = torch.multiprocessing.start_processes(main, nprocs=2, join=False, start_method="fork")
    while not processes.join():
        pass


def gradients(model, images, faces, distributed):
    """Those of one update that is accumulated over two batches, with BatchNorm frozen."""
    learner = Learner(deepcopy(model), Recipe(), CPU, distributed=distributed)
    learner.network.eval()
    learner.learn_from(255 - images, faces, ends_update=False)
    learner.learn_from(images, faces)
    return [parameter.grad for parameter in learner.network.parameters()]


@pytest.mark.parametrize(
    ("kind", "changes"), [("scratch", {}), ("fast", {}), ("fast", {"loss": {"cls": "no_object_softmax"}})]
)
def test_gradients_equal_one_processs_on_the_joined_batch(tiny, kind, changes, targets):
    torch.manual_seed(0)
    model = create_model(tiny[kind], nc=2, **changes)
    images = torch.randint(256, (4, 64, 64, 3), dtype=torch.uint8)
    boxes = [[4, 6, 20, 26], [20, 10, 60, 58], [30, 30, 40, 42], [8, 12, 44, 50]]
    cases = {"uneven": ([0, 0, 1, 3], 4), "no landmarks": ([0, 1, 2, 3], 2), "no faces": ([0, 0, 1, 1], 4)}

    def faces_of(case, first, last):
        owners, with_landmarks = cases[case]
        kept = [face for face, owner in enumerate(owners) if first <= owner < last]
        faces = targets([boxes[n] for n in kept], [owners[n] - first for n in kept], [n % 2 for n in kept])
        return replace(faces, visible=faces.visible & (torch.tensor(kept) < with_landmarks)[:, None])

    wanted = {case: gradients(model, images, faces_of(case, 0, 4), False) for case in cases}

    def work(rank):
        with joined_ranks("cpu"):
            for case in cases:
                found = gradients(model, images[2 * rank :][:2], faces_of(case, 2 * rank, 2 * rank + 2), True)
                torch.testing.assert_close(found, wanted[case], rtol=1e-4, atol=1e-6)

    on_two_ranks(work)


def test_a_stop_on_one_rank_saves_and_resumes_exactly(run, kind, after_update, dataset, tmp_path, assert_same_weights):
    def stopped(rank):
        after_update(2, lambda _: rank and os.kill(os.getpid(), signal.SIGTERM))
        with pytest.raises(KeyboardInterrupt):
            run(kind, steps=5, name="stopped")

    on_two_ranks(lambda _: run(kind, steps=5, name="unbroken"))
    on_two_ranks(stopped)
    on_two_ranks(lambda _: train(resume=tmp_path / "runs/stopped"))
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == ["stopped", "unbroken"]
    assert_same_weights(tmp_path / "runs/stopped", tmp_path / "runs/unbroken")


def test_sharded_validation_equals_one_processs_after_sharing_the_average(run, dataset):
    trainer = run(steps=60, img_size=128, set=["crops_per_image=1000", "lr0=0.02"])
    network = trainer.learner.average
    wanted = Validator(dataset, 128, Ranks(CPU))(network)
    assert wanted.fitness > 0

    def work(rank):
        with joined_ranks("cpu") as ranks:
            learner = Learner(network.requires_grad_(), Recipe(), CPU, distributed=True)
            learner.average.model[0].bn.running_mean += rank
            learner.share_average()
            assert Validator(dataset, 128, ranks)(learner.average).figures == pytest.approx(wanted.figures)

    on_two_ranks(work)


@pytest.mark.parametrize(
    ("flags", "message"), [({"batch_size": 3}, "shared equally"), ({"sync_bn": True}, "needs GPUs")]
)
def test_every_rank_refuses_what_cannot_work(run, flags, message):
    def work(_):
        with pytest.raises(InputError, match=message):
            run(steps=1, **flags)
        assert not dist.is_initialized()

    on_two_ranks(work)


def test_device_list_end_to_end(root, tiny, cartoons, tmp_path):
    """Killing the launcher stops and saves its ranks; a bare --resume starts two again; SIGTERM saves."""
    folder = tmp_path / "runs/train/exp"

    def until_an_epoch_ends(flags, number):
        (folder / "results.csv").unlink(missing_ok=True)
        command = [sys.executable, root / "train.py", *flags]
        with psutil.Popen(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            deadline = time.monotonic() + PATIENCE
            while not (folder / "results.csv").exists() and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            assert process.poll() is None, process.stdout.read()
            ranks = process.children()
            if not (folder / "results.csv").exists():
                for stuck in (*ranks, process):
                    stuck.kill()
                pytest.fail(f"no epoch ended in {PATIENCE} s: {process.stdout.read()}")
            process.send_signal(number)
            printed = process.communicate(timeout=PATIENCE)[0]
        assert len(ranks) == 2 and printed.count("Stopped and saved") == 1 and "Traceback" not in printed, printed
        return process.returncode, load_checkpoint(folder / "weights/last.pt").training["progress"]["step"]

    flags = ["--cfg", tiny["fast"], "--data", cartoons, "--device", "cpu,cpu", "--set", "lr0=0.001", "--steps", "9999"]
    _, first = until_an_epoch_ends(flags, signal.SIGKILL)
    status, second = until_an_epoch_ends(["--resume"], signal.SIGTERM)
    assert status == 130 and 3 <= first < second
