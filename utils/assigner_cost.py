"""Measure each rule of compare_assigners.py on the CPU, without training.

It prints positives a face and time on real batches, and memory on the most crowded training image.
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from compare_assigners import MODEL, RULES, rule_lines

from faceyolo.cli.parser import Parser, within
from faceyolo.config.model import load_model_config
from faceyolo.config.recipe import load_recipe
from faceyolo.data.dataset import load_dataset
from faceyolo.data.records import LabelledImage
from faceyolo.data.sampler import Batch, collate
from faceyolo.errors import InputError
from faceyolo.geometry import Letterbox
from faceyolo.models.network import Network
from faceyolo.training import machine
from faceyolo.training.learner import Learner
from faceyolo.training.meters import SIZE_NAMES, EpochMeter, assignment_figures
from faceyolo.training.run import SAMPLERS
from faceyolo.training.settings import apply_overrides

CPU = torch.device("cpu")
CROWD_SIDE = 1024


def batch_cells(learner: Learner, batches: list[Batch]) -> list[str]:
    """Positives by face size, the share unmatched, and the median CPU time of the assigners and of a whole step."""
    meter, assigning, stepping = EpochMeter(CPU), [], []
    outputs = []
    hook = learner.network.register_forward_hook(lambda _module, _images, predictions: outputs.append(predictions))
    for batch in batches:
        began = time.process_time()
        meter.add(learner.learn_from(batch.images, batch.targets), batch.targets)
        learner.update(progress=0, warmth=0.1)
        stepped, predictions = time.process_time(), outputs.pop()
        with torch.no_grad():
            for branch in learner.criterion.branches:
                branch.assigner(predictions.detached(), batch.targets)
        assigning.append(time.process_time() - stepped)
        stepping.append(stepped - began)
    hook.remove()
    figures, assigner, step = assignment_figures(meter.take()), np.median(assigning), np.median(stepping)
    positives = [f"{figures[key]:.1f}" if (key := f"positives/{size}") in figures else "" for size in SIZE_NAMES]
    return [*positives, f"{figures['unmatched/all']:.1%}", f"{1000 * assigner:.1f}", f"{assigner / step:.1%}"]


def crowd_megabytes(learner: Learner, image: LabelledImage) -> float:
    """The peak of the tensors that assigners and loss terms allocate for one picture."""
    letterbox = Letterbox.fit((image.width, image.height), CROWD_SIDE, learner.network.stride)
    targets = collate([replace(image.faces, boxes=letterbox.to_canvas(image.faces.boxes))])
    predictions = learner.network(torch.rand(1, 3, *letterbox.canvas[::-1]))
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recording:
        learner.criterion(predictions, targets)
    assert recording.profiler is not None
    events = sorted(recording.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return np.cumsum([event.nbytes() for event in events if event.name() == "[memory]"]).max() / 1e6


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("--data", default="data/widerface.yaml", help="a data YAML or a WIDER FACE folder (default: %(default)s)")
    add("--only", nargs="+", choices=RULES, default=list(RULES), metavar="RULE", help=", ".join(RULES))
    add("--batches", type=within(int, 1, 1000), default=16, help="default: %(default)s")
    args = parser.parse_args(argv)

    machine.tune(CPU)
    images, config = load_dataset(args.data).train, load_model_config(MODEL)
    recipe, crowd = load_recipe(config.recipe), max(images, key=lambda image: len(image.faces))
    sampler = SAMPLERS[recipe.sampler](images, recipe, stride=Network(config).stride, flip_order=config.flip_order)
    batches = [sampler[step] for step in range(args.batches)]

    columns = [*(f"Positives, {size}" for size in SIZE_NAMES), "Unmatched", "ms a step", "Share of a step"]
    print("| Rule |", " | ".join(columns), f"| MB for {len(crowd.faces):,} faces |")
    print("|---|" + "---:|" * (len(columns) + 1))
    for rule in args.only:
        torch.manual_seed(0)
        learner = Learner(Network(apply_overrides(rule_lines(rule, config), config, recipe)[0]), recipe, CPU)
        print(f"| `{rule}` |", " | ".join(batch_cells(learner, batches)), f"| {crowd_megabytes(learner, crowd):.0f} |")


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
