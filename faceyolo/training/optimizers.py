"""The recipe's optimisers, and their rate at each point of a run."""

import math

import torch
from torch import nn
from torch.optim import Optimizer

from faceyolo.config.recipe import Recipe
from faceyolo.training.muon import Muon


def build_optimizers(network: nn.Module, recipe: Recipe) -> list[Optimizer]:
    """Biases and normalisation gains get no decay. Muon takes the hidden convolutions and leaves the rest to AdamW."""
    hidden, matrices, gains, biases = ([] for _ in range(4))  # type: ignore[var-annotated]
    for module in network.modules():
        # A convolution without a bias feeds a normalisation, so it is no output layer.
        is_hidden = isinstance(module, nn.Conv2d) and module.bias is None and module.groups == 1
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.ndim > 1:
                (hidden if is_hidden and recipe.optimizer == "muon" else matrices).append(parameter)
            else:
                (biases if name.endswith("bias") else gains).append(parameter)

    decay = recipe.weight_decay
    if recipe.nominal_batch:
        decay *= recipe.batch_size * full_accumulation(recipe) / recipe.nominal_batch
    groups = [
        {"params": matrices, "weight_decay": decay},
        {"params": gains, "weight_decay": 0.0},
        {"params": biases, "weight_decay": 0.0, "warmup_from": recipe.warmup_bias_lr},
    ]
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(groups, recipe.lr0, recipe.momentum, nesterov=True, foreach=True)]
    adam = torch.optim.Adam if recipe.optimizer == "adam" else torch.optim.AdamW
    betas = (recipe.momentum, 0.99 if recipe.optimizer == "muon" else 0.999)
    rest = adam(groups, recipe.lr0, betas, fused=True)
    return [rest, Muon(hidden, recipe.lr0, recipe.momentum, decay)] if hidden else [rest]


def scheduled_rate(recipe: Recipe, progress: float) -> float:
    """The rate after the warm-up, at `progress` from 0 to 1."""
    fallen = min(max((progress - recipe.flat_share) / (1 - recipe.flat_share), 0), 1)
    if recipe.schedule == "cosine":
        fallen = (1 - math.cos(math.pi * fallen)) / 2
    return recipe.lr0 * _between(1, recipe.lrf, fallen)


def set_rates(optimizers: list[Optimizer], recipe: Recipe, progress: float, warmth: float) -> None:
    """`warmth` goes from 0 to 1 over the warm-up."""
    rate = scheduled_rate(recipe, progress)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = _between(group.get("warmup_from", 0.0), rate, warmth)
            if "momentum" in group:
                group["momentum"] = _between(recipe.warmup_momentum, recipe.momentum, warmth)


def full_accumulation(recipe: Recipe) -> int:
    return max(round(recipe.nominal_batch / recipe.batch_size), 1)


def accumulation(recipe: Recipe, warmth: float) -> int:
    """Batches an update. It rises from 1 during the warm-up."""
    return round(_between(1, full_accumulation(recipe), warmth))


def _between(start: float, end: float, share: float) -> float:
    return start + (end - start) * share
