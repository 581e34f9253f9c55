"""Kill small training runs with SIGKILL at random moments, and check that they end as an unbroken run does.

Needs fork, which spares each run the import of torch.
"""

import csv
import multiprocessing
import random
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from faceyolo.cli.parser import Parser, within
from faceyolo.data.synthetic import write_synthetic_wider
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.training import trainer
from faceyolo.training.folders import BEST, LAST
from faceyolo.training.progress import Progress, Schedule
from faceyolo.training.run import train

RUNS: list[dict[str, Any]] = [
    {"cfg": "faceyolo-n", "steps": 90, "img_size": 128, "set": ["val_every=3"]},
    {"cfg": "yolov5n-0.5", "steps": 60, "img_size": 64, "batch_size": 2, "set": ["nominal_batch=4", "val_every=2"]},
]
LONGEST_DELAY = 0.3  # seconds from a step that is drawn at random to the kill
SAVE_SECONDS = 0.1  # so that many kills land in a save


def main() -> int:
    parser = Parser(description=__doc__)
    parser.add_argument("--kills", type=within(int, 1), default=20, help="for each recipe (default: 20)")
    args = parser.parse_args()
    import_module("torch._dynamo")  # which the optimisers would import in every run
    torch.set_num_threads(1)
    trainer.SAVE_SECONDS = SAVE_SECONDS
    with tempfile.TemporaryDirectory() as folder:
        data = write_synthetic_wider(Path(folder) / "data", train=16, val=2)
        shared = {"data": data, "device": "cpu", "exist_ok": True}
        agreed = [trial(flags | shared | {"project": Path(folder) / flags["cfg"]}, args.kills) for flags in RUNS]
    return int(not all(agreed))


def trial(flags: dict[str, Any], kills: int) -> bool:
    unbroken, broken = flags["project"] / "unbroken", flags["project"] / "broken"
    live(flags, unbroken, None)
    saved_steps, in_writes = [], 0
    for step in sorted(random.choices(range(flags["steps"]), k=kills)):
        if live(flags, broken, step):
            break
        in_writes += any(broken.rglob(".*.partial.*"))
        state = {name: load_checkpoint(broken / name).training for name in (LAST, BEST) if (broken / name).exists()}
        saved_steps.append((state.get(LAST) or {}).get("progress", {}).get("step"))
    live(flags, broken, None)
    same = outcome(broken) == outcome(unbroken)
    print(
        f"{flags['cfg']}: {len(saved_steps)} kills, {in_writes} of them in the middle of writing a file; every "
        f"checkpoint opened, at steps {saved_steps}. Weights and table {'equal' if same else 'DIFFER from'} "
        "the unbroken run's."
    )
    return same


def live(flags: dict[str, Any], folder: Path, last_step: int | None) -> bool:
    """Start or resume the run in `folder`, and kill it soon after `last_step`. Returns whether it finished first."""

    def work() -> None:
        def note(schedule: Schedule, progress: Progress) -> float:
            if last_step is not None and progress.step >= last_step:
                sender.close()
            return share_done(schedule, progress)

        share_done = Schedule.share_done  # asked at start-up and at every step
        with patch.object(Schedule, "share_done", note):
            train(resume=(folder / LAST).exists(), name=folder.name, **flags)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    sender.close()
    receiver.poll(None)  # until the run closes its end
    process.join(None if last_step is None else random.uniform(0, LONGEST_DELAY))
    process.kill()
    process.join()
    if (process.exitcode or 0) > 0:
        raise SystemExit("a run failed by itself")
    return process.exitcode == 0


def outcome(folder: Path) -> list[Any]:
    (last, state), (best, _) = load_checkpoint(folder / LAST), load_checkpoint(folder / BEST)
    assert state
    weights = [last.state_dict(), best.state_dict(), state["learner"]["weights"]]
    rows = [row | {"seconds": ""} for row in csv.DictReader((folder / "results.csv").read_text().splitlines())]
    return [rows, *(tensor.numpy().tobytes() for tensors in weights for tensor in tensors.values())]


if __name__ == "__main__":
    raise SystemExit(main())
