"""Train one small network with each assigner, for the same steps and seed, and write a table and a plot.

Run it again to carry on after a stop. Several copies may share one folder: each takes the rules that are still free.
"""

import argparse
import json
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from faceyolo.cli.parser import Parser, within
from faceyolo.config.model import ModelConfig, load_model_config
from faceyolo.data.cache import Pictures
from faceyolo.data.dataset import load_dataset
from faceyolo.data.records import Dataset
from faceyolo.errors import InputError
from faceyolo.evaluation.prediction_files import named_rows
from faceyolo.evaluation.widerface import SUBSETS, GroundTruth, in_events, load_ground_truth, score_widerface
from faceyolo.files import replacing
from faceyolo.inference.detector import FaceDetector
from faceyolo.inference.device import select_device
from faceyolo.inference.postprocess import suppress
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.models.network import rgb_input
from faceyolo.plotting import chart
from faceyolo.training import machine
from faceyolo.training.folders import LAST
from faceyolo.training.learner import Learner
from faceyolo.training.preparation import prepare
from faceyolo.training.progress import Progress, Schedule
from faceyolo.training.ranks import Ranks
from faceyolo.training.run import SAMPLERS
from faceyolo.training.settings import Settings
from faceyolo.training.trainer import Trainer

MODEL = "study"
LARGEST = "largest: 8"  # without it, these rules settle on the finest level for every face
# At the paper's 0.8, which of several good boxes wins stays a matter of chance for longer than a short run lasts.
POTO = f"assigner={{type: poto, alpha: 0.2, {LARGEST}}}"
CONF = 0.05  # after a short run, half of all priors pass the usual 0.02
MAX_CANDIDATES = 10_000
TIMED_BATCHES = 24
PLAN = "comparison.json"

# Each rule as `--set` lines. All keep the model's loss terms, except where a term is part of the method.
RULES = {
    "nearest": [],
    "simota": ["assigner=simota"],
    "defcn": [
        POTO,
        "nms=false",
        "loss.cls.type=filtered_quality_focal",
        "auxiliary={assigner: quality_atss, normalise: matches, loss: {auxiliary: {type: quality_focal, gain: 7}}}",
        f"auxiliary.assigner={{type: quality_atss, {LARGEST}}}",
    ],
    "task_aligned": [
        f"assigner={{type: task_aligned, {LARGEST}}}",
        "loss.box.type=aligned_iou",
        "loss.cls={type: aligned_focal, gain: 5}",
    ],
    "atss": ["assigner={type: atss, prior_size: 4}"],
    "fcos": ["assigner={type: fcos, limits: [24, 64, 128]}"],  # for strides 4, 16, 32 and 64
    "poto": [POTO, "nms=false"],
    # Lower limits than FCOS's: on a fine grid, the network cannot tell which cell holds a large face's centre.
    "center": ["assigner={type: center, limits: [12, 32, 64]}", "nms=false"],
    "yolov5": ["assigner=yolov5"],
    "yolov2": ["assigner=yolov2"],
    "yolov3": ["assigner=yolov3"],
    "yolov4": ["assigner={type: yolov3, shape_iou: 0.213}"],
    "hungarian": [f"assigner={{type: hungarian, class_cost: 10, {LARGEST}}}", "nms=false"],
}


def rule_lines(rule: str, config: ModelConfig) -> list[str]:
    """The `--set` lines that turn the model into this rule's."""
    if rule != "defcn":
        return RULES[rule]
    rows = [*config.head[:-1], config.head[-1]._replace(module="FilteredFaceHead")]
    return [*RULES[rule], f"head={json.dumps(rows)}"]


class Comparison:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.ranks = args, Ranks(select_device(args.device))
        machine.tune(self.ranks.device)
        self.dataset = load_dataset(args.data)
        if not (self.dataset.ground_truth and self.dataset.val):
            raise InputError(f"{args.data} lacks WIDER FACE's validation images or its ground truth's .mat files")
        self.ground_truth = load_ground_truth(self.dataset.ground_truth)
        self.pictures: Pictures | None = None  # decoded once for all rules

    def run(self, rule: str, folder: Path) -> dict[str, Any]:
        trainer = self._trainer(rule, folder)
        if not trainer.run(Event()):
            raise InputError(f"rule {rule} was stopped early; run the same command to carry on")
        last, history = folder / LAST, trainer.progress.history
        detector = FaceDetector(last, trainer.learner.recipe.img_size, CONF, device=self.args.device, nms=False)
        return score(detector, self.dataset, self.ground_truth) | {
            "positives": history[-1]["positives/all"],
            "unmatched": history[-1]["unmatched/all"],
            "assigner_ms": assigner_milliseconds(trainer),
            "training_seconds": trainer.progress.seconds,
            "set": trainer.settings.set,
        }

    def _trainer(self, rule: str, folder: Path) -> Trainer:
        """A trainer that never validates, and that carries on from the folder's checkpoint."""
        args, device = self.args, self.ranks.device
        lines = [*args.set, *rule_lines(rule, load_model_config(MODEL))]
        settings = Settings(data=args.data, cfg=MODEL, set=lines, steps=args.steps, seed=args.seed, img_size=None)
        network, recipe = prepare(settings, self.dataset, self.ranks.gpus)
        last = folder / LAST
        saved = load_checkpoint(last) if last.exists() else None
        learner, progress = Learner(saved.network if saved else network, recipe, device), Progress()
        if saved and saved.training:
            learner.restore(saved.training["learner"])
            progress = Progress(**saved.training["progress"])

        sampler = SAMPLERS[recipe.sampler](
            self.dataset.train,
            recipe,
            stride=network.stride,
            flip_order=network.config.flip_order,
            seed=args.seed,
            cache_bytes=0 if self.pictures else machine.cache_budget(args.cache_gb),
        )
        sampler.pictures = self.pictures = self.pictures or sampler.pictures
        schedule, workers = Schedule(settings, recipe, sampler.steps_per_epoch), machine.default_workers(self.ranks)
        return Trainer(settings, learner, sampler, None, schedule, progress, self.ranks, folder, workers)


def score(detector: FaceDetector, dataset: Dataset, ground_truth: GroundTruth) -> dict[str, Any]:
    """AP with and without NMS, on all events and on the even-numbered ones, from one pass of a detector without NMS."""
    found: dict[str, dict[str, np.ndarray]] = {"nms": {}, "no_nms": {}}
    for path, _, faces, error in detector.map(image.path for image in dataset.val):
        if faces is None:
            raise InputError(f"cannot validate: {error}")
        faces = faces[:MAX_CANDIDATES]
        for kind, kept in (("nms", suppress(faces, detector.iou)), ("no_nms", faces)):
            found[kind] |= named_rows([(path, kept)])

    figures: dict[str, Any] = {}
    for kind, rows in found.items():
        scores = score_widerface(rows, ground_truth, partial=True)
        figures |= {kind: scores.ap, "coverage": scores.coverage}
        if even := {name: boxes for name, boxes in rows.items() if in_events(name, "even")}:
            figures[f"{kind}_even"] = score_widerface(even, ground_truth, partial=True).ap
    return figures


@torch.no_grad()
def assigner_milliseconds(trainer: Trainer) -> float:
    """The time that all the assigners take on a training batch, given the trained network's predictions."""
    learner, device, seconds = trainer.learner, trainer.ranks.device, []
    clock = time.thread_time if device.type == "cpu" else time.perf_counter  # other processes must not count
    for step in range(min(TIMED_BATCHES, trainer.progress.step)):
        batch = trainer.sampler[step]
        predictions, targets = (
            learner.average(rgb_input(batch.images.to(device))),
            batch.targets.to(device),
        )
        getattr(torch, device.type).synchronize()
        began = clock()
        for branch in learner.criterion.branches:
            branch.assigner(predictions.detached(), targets)
        getattr(torch, device.type).synchronize()
        seconds.append(clock() - began)
    return 1000 * float(np.median(seconds))


def table(results: dict[str, dict[str, Any]], plan: dict[str, Any]) -> Iterator[str]:
    columns = ["Rule", "Easy", "Medium", "Hard", "Easy, no NMS", "Medium, no NMS", "Hard, no NMS"]
    columns += ["Hard, even events", "Positives a face", "Unmatched", "Assigner, ms a step"]
    yield f"| {' | '.join(columns)} |"
    yield "|---|" + "---:|" * (len(columns) - 1)
    for rule, result in results.items():
        cells = [f"{100 * result[kind][subset]:.1f}" for kind in ("nms", "no_nms") for subset in SUBSETS]
        cells.append(f"{100 * result['nms_even']['hard']:.1f}" if "nms_even" in result else "")
        cells += [f"{result['positives']:.2f}", f"{result['unmatched']:.1%}", f"{result['assigner_ms']:.1f}"]
        yield f"| `{rule}` | {' | '.join(cells)} |"
    coverage = next(iter(results.values()))["coverage"]
    yield f"\n{MODEL}.yaml after {plan['steps']:,} steps from seed {plan['seed']}. Validation AP, {coverage}."


def plot(path: Path, results: dict[str, dict[str, Any]]) -> None:
    rows = np.arange(len(results))
    with chart(path, columns=5, panel=(2.4, 1.3 + 0.3 * len(results))) as (figure, axes):
        for axis, subset in zip(axes, SUBSETS, strict=False):
            for kind, label, offset in (("nms", "With NMS", -0.21), ("no_nms", "Without NMS", 0.21)):
                values = [100 * result[kind][subset] for result in results.values()]
                axis.bar_label(axis.barh(rows + offset, values, 0.42, label=label), fmt="%.1f", padding=2, size=7)
            axis.set(title=f"{subset.title()} AP", xlim=(0, 105))
        for axis, key, title in ((axes[3], "positives", "Positives a face"), (axes[4], "assigner_ms", "Assigner, ms")):
            bars = axis.barh(rows, [result[key] for result in results.values()], 0.6, color="#999999")
            axis.bar_label(bars, fmt="%.1f", padding=2, size=7)
            axis.set(title=title, xmargin=0.2)
        for axis in axes:
            axis.set_yticks(rows, list(results) if axis is axes[0] else [""] * len(rows))
            axis.invert_yaxis()
            axis.grid(False, axis="y")
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)


def write(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def claim(folder: Path, plan: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but this comparison, since results from other settings do not compare."""
    if not (folder / PLAN).exists():
        if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder} holds other files; choose another --out")
        write(folder / PLAN, json.dumps(plan))
    if (earlier := json.loads((folder / PLAN).read_text(encoding="utf-8"))) != plan:
        raise InputError(f"{folder} holds a comparison made with {earlier}; repeat those flags or choose another --out")


def report(folder: Path, plan: dict[str, Any]) -> str:
    """Write the table and the plot of the rules finished so far, best first."""
    with FileLock(folder / ".report.lock"):
        results = {path.parent.name: json.loads(path.read_bytes()) for path in folder.glob("*/result.json")}
        results = dict(sorted(results.items(), key=lambda item: (-item[1]["nms"]["hard"], item[0])))
        if not results:
            return "No rule has finished yet."
        text = "\n".join(table(results, plan))
        write(folder / "comparison.md", text)
        plot(folder / "comparison.png", results)
        return text


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("--data", default="data/widerface.yaml", help="a data YAML or a WIDER FACE folder (default: %(default)s)")
    add("--out", type=Path, default=Path("runs/assigners"), help="default: %(default)s")
    add("--only", nargs="+", choices=RULES, default=list(RULES), metavar="RULE", help=", ".join(RULES))
    add("--steps", type=within(int, 1), default=2500, help="default: %(default)s")
    add("--seed", type=within(int, 0, 2**32), default=0)
    add(
        "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="change every rule's recipe or model"
    )
    add("--device", default="", help="cpu or 0 (default: the first GPU, if any)")
    add("--cache-gb", type=within(float, 0), help="memory for decoded pictures (default: half of what is free)")
    args = parser.parse_args(argv)

    plan = {"data": str(Path(args.data).resolve()), "steps": args.steps, "seed": args.seed, "set": args.set}
    comparison = Comparison(args)
    claim(args.out, plan)
    for rule in args.only:
        try:
            with FileLock(args.out / f".{rule}.lock", timeout=0):
                if not (result := args.out / rule / "result.json").exists():
                    print(f"Rule {rule}", flush=True)
                    write(result, json.dumps(comparison.run(rule, result.parent), indent=1))
                    report(args.out, plan)
        except Timeout:
            print(f"Rule {rule} is with another process", flush=True)
    print(report(args.out, plan))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("faceyolo").setLevel(logging.INFO)
    try:
        main()
    except (InputError, OSError) as problem:
        sys.exit(f"error: {problem}")
