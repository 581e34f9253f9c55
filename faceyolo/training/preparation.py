"""From settings to a network and a recipe that suit the data, with a word on each decision."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from faceyolo.config.model import ModelConfig, load_model_config
from faceyolo.config.reading import validate
from faceyolo.config.recipe import MAX_SHEET_GRID, Recipe, load_recipe
from faceyolo.data.records import Dataset, LabelledImage
from faceyolo.errors import InputError
from faceyolo.evaluation.overlap import box_iou
from faceyolo.inference.detector import FaceDetector
from faceyolo.losses.criterion import trains_landmarks
from faceyolo.models.checkpoint import load_checkpoint, transfer_weights
from faceyolo.models.network import Network
from faceyolo.training.anchors import checked_anchors
from faceyolo.training.settings import Settings, apply_overrides

log = logging.getLogger(__name__)

DEFAULT_MODEL = "yolov5s"
TEACHER_CONF, TEACHER_IOU = 0.1, 0.5


def prepare(settings: Settings, dataset: Dataset, gpus: int = 0) -> tuple[Network, Recipe]:
    start = load_checkpoint(settings.weights).network if settings.weights else None
    config = start.config if start and not settings.cfg else load_model_config(settings.cfg or DEFAULT_MODEL)
    inherits_anchors = start and config.anchors and _same_layers(start.config, config)
    if start and inherits_anchors:
        # The trained head means nothing with other anchors, and a checkpoint's may differ from its YAML's.
        config = config.updated(anchors=start.config.anchors)
    fitted = _fitted_to(dataset, config, start)
    recipe = load_recipe(settings.hyp or config.recipe)
    config, recipe = apply_overrides(settings.set, fitted, _without_large_crops(recipe, fitted, settings))
    settings.refuse_idle_keys(recipe.sampler)
    if config.class_names != dataset.names or config.landmarks not in (0, fitted.landmarks):
        raise InputError("the classes and the landmark count follow the data; --set can only give landmarks=0")
    if config.landmarks and not trains_landmarks(config, recipe):
        log.info("No loss term trains landmarks, so the model will have none")
        config = config.updated(landmarks=0, flip_idx=None)
    recipe = _with_flags(recipe, settings, config, gpus)
    if config.anchors and not settings.noautoanchor:
        config = config.updated(anchors=checked_anchors(config.anchors, dataset.train, recipe))
    if start and config.refiner:
        # A new refiner must first beat the head, which may be well trained.
        inherits_refiner = (start.config.refiner, start.config.landmarks) == (config.refiner, config.landmarks)
        config = config.updated(use_refiner=inherits_refiner and start.config.use_refiner)

    torch.manual_seed(settings.seed)
    network = Network(config)
    frozen = [(row, weight, weight.clone()) for row, weight in _weights_to_freeze(network, recipe.freeze)]
    if start:
        _report_transfer(*transfer_weights(start, network), settings.weights)
    if settings.backbone:
        copied, total = transfer_weights(load_checkpoint(settings.backbone).network, network, backbone_only=True)
        _report_transfer(copied, total, settings.backbone)
    if unfilled := [row for row, weight, initial in frozen if torch.equal(weight, initial)]:
        raise InputError(
            f"freeze={recipe.freeze} would keep random weights: no --weights or --backbone fills row {unfilled[0]}"
        )
    return network, recipe


def _weights_to_freeze(network: Network, rows: int) -> list[tuple[int, Tensor]]:
    """The weight matrices of the first rows, each after its row's number."""
    if rows >= len(network.model):
        raise InputError(
            f"freeze={rows} leaves nothing to train; this model has {len(network.model) - 1} rows before its head"
        )
    return [(row, weight) for row in range(rows) for weight in network.model[row].parameters() if weight.ndim > 1]


def _same_layers(first: ModelConfig, second: ModelConfig) -> bool:
    def layers(config: ModelConfig) -> tuple[Any, ...]:
        rows = [(row.source, row.module) for row in config.backbone + config.head]
        return rows, config.width_multiple, np.shape(config.anchors or [])

    return layers(first) == layers(second)


def _report_transfer(copied: int, total: int, source: str) -> None:
    if not copied:
        raise InputError(f"nothing in {source} fits this model; drop --cfg to train the checkpoint's own architecture")
    log.info(f"Transferred {copied} of {total} tensors from {source}")


def _fitted_to(dataset: Dataset, config: ModelConfig, start: Network | None) -> ModelConfig:
    """The classes and landmarks are the data's. Box-only data keeps landmarks that the starting weights know."""
    landmarks = dataset.train_landmarks
    flip_idx = dataset.flip_idx if landmarks else None
    if not landmarks and start and start.config.landmarks:
        landmarks, flip_idx = start.config.landmarks, start.config.flip_idx
    elif landmarks == config.landmarks:
        flip_idx = flip_idx or config.flip_idx
    else:
        log.info(f"The training labels have {landmarks or 'no'} landmarks, and so will the model")
    names = dataset.names
    return config.updated(nc=len(names), names=names, landmarks=landmarks, flip_idx=flip_idx, single_class_score=False)


def _without_large_crops(recipe: Recipe, config: ModelConfig, settings: Settings) -> Recipe:
    """A model that leaves large faces to a reduced copy learns more from the same pixels in smaller crops."""
    config, asked = apply_overrides(settings.set, config, recipe)
    if not (largest_face := config.largest_face) or asked.sampler != "crops":
        return recipe
    side = min(asked.sheet_size, settings.img_size[0] if settings.img_size else asked.img_size)
    snug = min(max(round(side / largest_face), 1), MAX_SHEET_GRID)
    grids = [grid if side / grid <= 2 * largest_face else snug for grid in recipe.sheet_grids]
    return recipe.model_copy(update={"sheet_grids": grids, "closeup_every": 0})


def _with_flags(recipe: Recipe, settings: Settings, config: ModelConfig, gpus: int) -> Recipe:
    values = recipe.model_dump()
    default_batch = recipe.gpu_batch_size * gpus if recipe.gpu_batch_size and gpus else recipe.batch_size
    values["batch_size"] = settings.batch_size or default_batch
    values["img_size"] = settings.img_size[0] if settings.img_size else config.input_size or recipe.img_size
    values["cache_images"] |= settings.cache_images
    values["rect"] |= settings.rect
    if settings.multi_scale:
        values["multi_scale"] = recipe.multi_scale or (0.5, 1.5)
    if settings.adam:
        # A decay that is meant to be decoupled would, added to the gradient, wipe out the weights.
        values["optimizer"] = "adam" if recipe.optimizer in ("sgd", "adam") else "adamw"
    if config.flip_order is None and (recipe.fliplr or recipe.flipud):
        log.info("Pictures will not be flipped: the data YAML has no flip_idx to say which landmarks swap")
        values |= {"fliplr": 0, "flipud": 0}
    recipe = validate(Recipe, values, "train.py")

    varies_shape = recipe.rect or recipe.multi_scale
    if recipe.sampler == "crops" and varies_shape:
        raise InputError("--rect and --multi-scale belong to the mosaic sampler; crops already vary in scale")
    if config.input_size and (recipe.sampler == "crops" or varies_shape or recipe.img_size != config.input_size):
        raise InputError(
            f"this model takes only {config.input_size} x {config.input_size} pictures, so it cannot train with "
            "another --img-size, --rect, --multi-scale or the crop sampler"
        )
    return recipe


def with_model_landmarks(
    dataset: Dataset, network: Network, settings: Settings, device: torch.device, img_size: int
) -> Dataset:
    """Make the labels' landmarks agree with the network's.

    Training a landmark model on boxes alone would let its landmarks decay unseen, so the starting weights label them.
    """
    count = network.config.landmarks
    if count == dataset.landmarks == dataset.train_landmarks:
        return dataset
    train = [_blank(image, count) for image in dataset.train]
    val = dataset.val if count == dataset.landmarks else [_blank(image, count) for image in dataset.val]
    if count:
        teacher = load_checkpoint(settings.weights).network if settings.weights else None
        if teacher is None or teacher.config.landmarks != count:
            raise InputError(f"this run learns {count} landmarks, but {settings.data} no longer has any")
        if not (labelled := _label_landmarks(train, FaceDetector(teacher.to(device), img_size, TEACHER_CONF))):
            raise InputError(
                f"the labels have no landmarks and {settings.weights} finds none of their boxes, so its landmarks "
                "cannot be kept; train without them by adding --set landmarks=0"
            )
        log.info(f"The labels have no landmarks; to keep the model's, it labelled {labelled:,} training faces itself")
    return replace(dataset, train=train, val=val, landmarks=count)


def _label_landmarks(images: list[LabelledImage], teacher: FaceDetector) -> int:
    """Give each box that the teacher finds the teacher's landmarks. Returns how many those are."""
    detections = teacher.map(image.path for image in images)
    for image, detection in zip(
        tqdm(images, "Labelling landmarks", leave=False, disable=None), detections, strict=True
    ):
        if detection.faces:
            iou = box_iou(image.faces.boxes[:, None], detection.faces.boxes)
            found = iou.max(1) >= TEACHER_IOU
            image.faces.landmarks[found] = detection.faces.landmarks[iou.argmax(1)[found]]
            image.faces.visible[found] = True
    return sum(int(image.faces.visible[:, 0].sum()) for image in images)


def _blank(image: LabelledImage, count: int) -> LabelledImage:
    return replace(image, faces=image.faces.with_blank_landmarks(count))
