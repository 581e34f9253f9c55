"""Training a backbone as a classifier, with the detectors' learner and schedule."""

import logging
import math
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from faceyolo.config.model import ModelConfig, load_model_config
from faceyolo.config.reading import validate
from faceyolo.config.recipe import Recipe, load_recipe
from faceyolo.data.classes import CenterSampler, ClassSampler, load_classes
from faceyolo.data.records import LabelledImage
from faceyolo.errors import InputError
from faceyolo.files import new_run_folder
from faceyolo.geometry import round_up
from faceyolo.inference.device import select_device
from faceyolo.losses.criterion import Criterion, Losses
from faceyolo.models.checkpoint import save_checkpoint
from faceyolo.models.network import Network, rgb_input
from faceyolo.structures import Matches, Predictions, Targets
from faceyolo.training import logbook, machine
from faceyolo.training.learner import Learner
from faceyolo.training.progress import Progress, Schedule
from faceyolo.training.ranks import Ranks
from faceyolo.training.settings import Settings, apply_overrides

log = logging.getLogger(__name__)

DOUBLED_SHARE = 10 / 170  # YOLOv2 trains for 160 epochs at 224 px and 10 at 448


def as_classifier(config: ModelConfig, names: list[str]) -> ModelConfig:
    """The backbone under one 1 × 1 convolution. Averaged over cells, its class outputs are Darknet-19's classifier."""
    return config.updated(
        head=[[[-1], 1, "FaceHead", []]],
        nc=len(names),
        names=names,
        landmarks=0,
        flip_idx=None,
        anchors=None,
        input_size=None,
        assigner="nearest",
        normalise="matches",
        loss={"box": "iou", "cls": "quality_focal", "landmark": "landmark_l1"},  # unused here; it suits the head
        auxiliary=None,
    )


class PictureCriterion(Criterion):
    def __init__(self) -> None:
        self.branches = []

    def __call__(self, predictions: Predictions, targets: Targets) -> Losses:
        losses = cross_entropy(_logits(predictions, targets), targets.labels, reduction="sum")
        loss = losses / len(predictions.class_logits)
        return Losses(loss, {"cls": loss.detach()}, Matches(targets.images[:0], targets.images[:0]))


def pretrain(settings: Settings) -> Path:
    """Returns the checkpoint, which is written after every epoch."""
    device = select_device(settings.device)
    machine.tune(device)
    config, recipe = apply_overrides(settings.set, load_model_config(settings.cfg), load_recipe(settings.hyp))
    settings.refuse_idle_keys("classifier's")
    if recipe.freeze:
        raise InputError(f"freeze={recipe.freeze} would keep random weights, since pre-training starts from scratch")
    dataset = load_classes(Path(settings.data))
    torch.manual_seed(settings.seed)
    network = Network(as_classifier(config, dataset.names))
    side = round_up(settings.img_size[0] if settings.img_size else recipe.img_size, network.stride)
    flags = {"img_size": 2 * side, "batch_size": settings.batch_size or recipe.batch_size}
    recipe = validate(Recipe, recipe.model_dump() | flags, "faceyolo pretrain, at doubled size")

    learner = Learner(network, recipe, device)
    learner.criterion = PictureCriterion()
    sampler = ClassSampler(dataset.train, recipe, stride=network.stride, flip_order=None, seed=settings.seed)
    schedule, progress = Schedule(settings, recipe, sampler.steps_per_epoch), Progress()
    sampler.doubles_at = math.floor(schedule.steps * (1 - DOUBLED_SHARE))
    workers = machine.default_workers(Ranks(device)) if settings.workers is None else settings.workers
    batches = sampler.batches(0, workers, pin=device.type == "cuda")

    path = new_run_folder(Path(settings.project), settings.name) / "backbone.pt"
    logbook.write_settings(path.with_name("opt.yaml"), settings)
    log.info(f"Training on {device}: {len(dataset.train):,} pictures of {len(dataset.names):,} classes")
    losses, problems = [], set[str]()
    with closing(batches), tqdm(total=schedule.steps, unit="step", leave=False, disable=None) as bar:
        while (share_done := schedule.share_done(progress)) < 1:
            warmth = schedule.warmth(progress)
            for _ in range(schedule.steps_in_update(progress)):
                images, targets, new_problems = next(batches)
                losses.append(learner.learn_from(images.to(device, non_blocking=True), targets.to(device)).terms["cls"])
                for problem in sorted(set(new_problems) - problems):
                    problems.add(problem)
                    log.warning(f"Training without one picture: {problem}")
                progress.step += 1
                bar.update()
            learner.update(share_done, warmth)
            if schedule.ends_epoch(progress):
                save_checkpoint(path, learner.average)
                epoch, size = math.ceil(progress.step / sampler.steps_per_epoch), sampler.side(progress.step - 1)
                score = f"  val accuracy {_accuracy(learner, dataset.val, size):.4f}" if dataset.val else ""
                log.info(
                    f"epoch {epoch}  step {progress.step}  size {size}  loss {torch.stack(losses).mean():.4f}{score}"
                )
                losses.clear()
    log.info(f"Finished. Start a detector from it with: train.py --cfg {settings.cfg} --backbone {path}")
    return path


@torch.no_grad()
def _accuracy(learner: Learner, images: list[LabelledImage], side: int) -> float:
    recipe = learner.recipe.model_copy(update={"img_size": side})
    sampler = CenterSampler(images, recipe, stride=1, flip_order=None)
    correct = []
    for step in range(sampler.steps_per_epoch):
        pictures, targets, problems = sampler[step]
        for problem in problems:
            log.warning(f"Left out of validation: {problem}")
        targets = targets.to(learner.device)
        predictions = learner.average(rgb_input(pictures.to(learner.device)))
        correct.append(_logits(predictions, targets).argmax(1) == targets.labels)
    return float(torch.cat(correct).float().mean())


def _logits(predictions: Predictions, targets: Targets) -> Tensor:
    """[F, C], for the pictures that could be read."""
    return predictions.class_logits.mean(1)[targets.images]
