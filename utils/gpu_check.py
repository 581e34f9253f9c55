"""Check training, resuming and detection on a GPU against the CPU, with both recipes, and measure training speed.

Without a GPU it runs shortened, on the CPU. Nothing is kept.
"""

import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any, NamedTuple

import psutil
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from faceyolo.cli.parser import Parser
from faceyolo.data.sampler import Batch
from faceyolo.data.synthetic import write_synthetic_wider
from faceyolo.errors import InputError
from faceyolo.evaluation.overlap import box_iou
from faceyolo.inference.detector import FaceDetector
from faceyolo.inference.device import select_device
from faceyolo.models.checkpoint import load_checkpoint
from faceyolo.models.network import Network
from faceyolo.training.folders import LAST
from faceyolo.training.learner import Learner, default_precision
from faceyolo.training.run import train
from faceyolo.training.trainer import Trainer

CPU = torch.device("cpu")
RUNS: dict[str, list[dict[str, Any]]] = {
    "cuda": [{"cfg": "faceyolo-n", "minutes": 1.0}, {"cfg": "yolov5s", "minutes": 1.0}],
    "cpu": [
        {"cfg": "faceyolo-n", "minutes": 0.15, "img_size": 128},
        {"cfg": "yolov5n-0.5", "minutes": 0.15, "img_size": 128, "batch_size": 4, "set": ["nominal_batch=0"]},
    ],
}
COMPARED_IMAGES = 4
MAX_OVERFLOWS = 20  # float16's loss scale starts high and halves until the gradients fit


class Check(NamedTuple):
    name: str
    passed: bool
    figures: str


class Step(NamedTuple):
    loss: float
    box_loss: float
    gradient: Tensor
    change: Tensor  # of the weights


def main() -> int:
    parser = Parser(description=__doc__)
    parser.add_argument("--data", help="a data YAML or a WIDER FACE folder (default: generated cartoon faces)")
    parser.add_argument("--device", help="cpu or a GPU's number (default: the first GPU, if any)")
    args = parser.parse_args()
    device, failures = select_device(args.device), 0
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU, shortened"
    print(f"torch {torch.__version__} on {name}; training uses {default_precision(device)}")
    with tempfile.TemporaryDirectory() as folder:
        data = args.data or write_synthetic_wider(Path(folder) / "data", train=512 if device.type == "cuda" else 64)
        for flags in RUNS[device.type]:
            print(f"\n{flags['cfg']}")
            project = Path(folder) / flags["cfg"]
            for check in checks(device, flags | {"data": data, "project": project, "device": str(device)}):
                print(f"  {'ok' if check.passed else 'FAILED':6} {check.name}: {check.figures}")
                failures += not check.passed
    if not args.data:
        print("\nGenerated pictures are small and quick to decode; give --data for the speed on real ones.")
    print(f"{failures} checks failed" if failures else "All checks passed")
    return int(failures > 0)


def checks(device: torch.device, flags: dict[str, Any]) -> Iterator[Check]:
    trainer, stopped_at = train_in_two_stretches(device, flags)
    last, sampler = trainer.folder / LAST, trainer.sampler
    recipe = sampler.recipe.model_copy(update={"batch_size": COMPARED_IMAGES})
    batch = type(sampler)(sampler.images, recipe, stride=sampler.stride, flip_order=sampler.flip_order)[0]

    def step(on: torch.device, precision: torch.dtype) -> Step:
        network, state = load_checkpoint(last)
        assert state
        learner = Learner(network, recipe, on, precision)
        learner.restore(state["learner"])
        return take_step(learner, batch)

    reference = step(CPU, torch.float32)
    torch.manual_seed(trainer.settings.seed)
    untrained = take_step(Learner(Network(trainer.learner.network.config), recipe, CPU), batch)
    resumed = f"stopped at step {stopped_at}, ended at {trainer.progress.step}"
    yield Check("resume", 0 < stopped_at < trainer.progress.step, resumed)
    # Not the total, since YOLOv5's objectness loss rises at first, as the boxes improve.
    boxes = f"box loss {untrained.box_loss:.4f} to {reference.box_loss:.4f}"
    yield Check("learning", reference.box_loss < untrained.box_loss, boxes)
    yield compare("float32 step against the CPU's", step(device, torch.float32), reference, 0.001, 0.99)
    for precision in dict.fromkeys([default_precision(device) if device != CPU else torch.bfloat16, torch.float16]):
        yield compare(f"{str(precision).removeprefix('torch.')} step", step(device, precision), reference, 0.1, 0.5)
    yield check_detection(trainer, device)


def train_in_two_stretches(device: torch.device, flags: dict[str, Any]) -> tuple[Trainer, int]:
    """Press Ctrl-C early in a run and resume it. The speed is that of the second stretch, when cuDNN is tuned."""
    folder, over = flags["project"] / "exp", Event()

    def interrupt() -> None:
        while not (folder / "train_batch2.jpg").exists() and not over.wait(0.1):
            pass
        if not over.wait(60 * flags["minutes"] / 6):
            signal.raise_signal(signal.SIGINT)

    Thread(target=interrupt, daemon=True).start()
    try:
        with suppress(KeyboardInterrupt):
            train(**flags, nosave=True, notest=True)
    finally:
        over.set()
    state = load_checkpoint(folder / LAST).training
    assert state
    first_step, first_seconds = state["progress"]["step"], state["progress"]["seconds"]
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    trainer = train(resume=folder, minutes=first_seconds / 60 + flags["minutes"] * 5 / 6)

    recipe, seconds = trainer.learner.recipe, trainer.progress.seconds - first_seconds
    steps_a_second = (trainer.progress.step - first_step) / seconds
    speed = f"{steps_a_second * recipe.batch_size:,.0f} images/s"
    if recipe.sampler == "crops":
        crops_a_step = len(trainer.sampler.images) * recipe.crops_per_image / trainer.sampler.steps_per_epoch
        speed += f" (sheets; about {steps_a_second * crops_a_step:,.0f} crops/s)"
    print(
        f"  {speed} in batches of {recipe.batch_size}, {trainer.waited_seconds / seconds:.0%} of the time waiting "
        f"for data from {trainer.workers} workers, {peak_memory(device)}"
    )
    return trainer, first_step


def peak_memory(device: torch.device) -> str:
    if device.type == "cuda":
        return f"peak GPU memory {torch.cuda.max_memory_reserved(device) / 1e9:.1f} GB"
    if sys.platform == "win32":
        return f"peak memory {psutil.Process().memory_info().peak_wset / 1e9:.1f} GB"
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9:.1f} GB"


def take_step(learner: Learner, batch: Batch) -> Step:
    def flat(tensors: Any) -> Tensor:
        return torch.cat([tensor.detach().flatten() for tensor in tensors]).cpu().double()

    weights = list(learner.network.parameters())
    before = flat(weights)
    # cuDNN would otherwise round float32 convolutions to ten bits.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for _ in range(MAX_OVERFLOWS):
            torch.manual_seed(0)  # steps that are compared must cut the same patches for the refiner
            losses = learner.learn_from(batch.images.to(learner.device), batch.targets.to(learner.device))
            gradient = flat(weight.grad for weight in weights)
            learner.update(progress=0, warmth=1)
            if gradient.isfinite().all():
                break
    return Step(losses.total.item(), losses.terms["box"].item(), gradient, flat(weights) - before)


def compare(name: str, step: Step, reference: Step, loss_tolerance: float, least_cosine: float) -> Check:
    error = abs(step.loss / reference.loss - 1)
    gradient = cosine_similarity(step.gradient, reference.gradient, dim=0).item()
    change = cosine_similarity(step.change, reference.change, dim=0).item()
    figures = f"loss differs by {error:.3%}; cosine of gradients {gradient:.4f}, of updates {change:.4f}"
    return Check(name, error < loss_tolerance and gradient > least_cosine and change > least_cosine, figures)


def check_detection(trainer: Trainer, device: torch.device) -> Check:
    """The device's default runtime must give PyTorch's best box on the CPU. No NMS, which near ties would sway."""
    options: dict[str, Any] = {"img_size": trainer.learner.recipe.img_size, "conf": 0.001, "nms": False}
    paths = [image.path for image in trainer.sampler.images[:8]] * 2  # a GPU replays recorded graphs the second time
    wanted = FaceDetector(trainer.folder / LAST, device="cpu", backend="torch", **options)(paths)
    detector = FaceDetector(trainer.folder / LAST, device=str(device), **options)
    pairs = [(best, found) for best, found in zip(wanted, detector(paths), strict=True) if len(best)]
    overlap = min((box_iou(best.boxes[0], found.boxes).max(initial=0) for best, found in pairs), default=0)
    gap = max((abs(best.scores[0] - found.scores.max(initial=0)) for best, found in pairs), default=1)
    figures = f"IoU at least {overlap:.3f}, scores within {gap:.4f}"
    return Check(f"detection on {detector.backend.name}", overlap > 0.9 and gap < 0.03, figures)


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except InputError as error:
        raise SystemExit(f"error: {error}") from None
