"""A network with all that one update needs: criterion, optimisers, mixed precision and the moving average."""

import math
from contextlib import nullcontext
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from faceyolo.config.recipe import Recipe
from faceyolo.errors import InputError
from faceyolo.losses.criterion import Criterion, Losses
from faceyolo.losses.refinement import Patches, cut_patches
from faceyolo.models.network import Network, rgb_input
from faceyolo.structures import Predictions, Targets
from faceyolo.training.optimizers import build_optimizers, set_rates

EMA_RAMP_UPDATES = 2000


class Learner:
    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        device: torch.device,
        precision: torch.dtype | None = None,
        distributed: bool = False,
        sync_bn: bool = False,
    ) -> None:
        self.recipe, self.device = recipe, device
        self.criterion = Criterion(network.config, recipe, network.head.traits)
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = deepcopy(self.network).eval().requires_grad_(False)
        if sync_bn:
            nn.SyncBatchNorm.convert_sync_batchnorm(self.network)
        for row in range(recipe.freeze):
            self.network.model[row].eval().requires_grad_(False)
        self.module: Any = _replicated(_Passes(self.network)) if distributed else _Passes(self.network)
        self.optimizers = build_optimizers(self.network, recipe)
        self._optimizer: Any = _Together(self.optimizers)
        self.precision = precision or default_precision(device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.precision == torch.float16)
        self.updates = self._batches = 0
        self._live, self._averaged = _float_state(self.network), _float_state(self.average)

    def learn_from(self, images: Tensor, targets: Targets, ends_update: bool = True) -> Losses:
        """Add one batch's gradients. `images` is [B, H, W, 3] uint8; both arguments are on the device."""
        if len(images) == 1 and max(images.shape[1:3]) <= self.network.stride:
            raise InputError("BatchNorm cannot learn from one cell of one picture; raise --batch-size or --img-size")
        defers = isinstance(self.module, DistributedDataParallel) and not ends_update
        images, refiner = rgb_input(images), self.network.refiner
        patches = cut_patches(images, targets, refiner.side) if refiner else None
        with self.module.no_sync() if defers else nullcontext():
            with torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32):
                predictions, refined = self.module(images, patches)
            losses = self.criterion(predictions, targets)
            if patches:
                error = patches.loss(refined)
                losses = Losses(losses.total + error, losses.terms | {"refiner": error.detach()}, losses.matches)
            self.scaler.scale(losses.total).backward()
        self._batches += 1
        return losses

    def update(self, progress: float, warmth: float) -> None:
        set_rates(self.optimizers, self.recipe, progress, warmth)
        # YOLOv5's loss grows with the batch, so its batches add up. A mean over matches must stay a mean.
        if self._batches > 1 and self.network.config.normalise == "matches":
            gradients = [weight.grad for weight in self.network.parameters() if weight.grad is not None]
            torch._foreach_div_(gradients, self._batches)
        self._batches = 0
        if self.recipe.clip_norm:
            self.scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip_norm)
        self.scaler.step(self._optimizer)
        self.scaler.update()
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        self.updates += 1
        decay = self.recipe.ema_decay * (1 - math.exp(-self.updates / EMA_RAMP_UPDATES))
        torch._foreach_lerp_(self._averaged, self._live, 1 - decay)

    def share_average(self) -> None:
        """Give every rank the first one's average, since BatchNorm statistics drift apart between ranks."""
        if isinstance(self.module, DistributedDataParallel):
            for tensor in self.average.buffers():
                torch.distributed.broadcast(tensor, 0)

    def state(self) -> dict[str, Any]:
        """All but the average, which is the checkpoint's network and the one that a resumed learner starts from."""
        return {
            "weights": self.network.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self.scaler.state_dict(),
            "updates": self.updates,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["weights"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["scaler"]:  # empty unless the run used float16
            self.scaler.load_state_dict(state["scaler"])
        self.updates = state["updates"]


class _Passes(nn.Module):
    """The network and its refiner in one call, since DDP follows only what runs inside its module's."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, patches: Patches | None) -> tuple[Predictions, Tensor | None]:
        refiner = self.network.refiner
        return self.network(images), refiner(patches.pixels) if refiner and patches else None


class _Together:
    """Several optimisers as one, so that when float16 overflows, the scaler skips the update of them all."""

    def __init__(self, optimizers: list[Optimizer]) -> None:
        self.optimizers = optimizers

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def step(self) -> None:
        for optimizer in self.optimizers:
            optimizer.step()


def _replicated(network: nn.Module) -> DistributedDataParallel:
    module = DistributedDataParallel(network)
    module.broadcast_buffers = False  # as an attribute, since the argument's name differs between versions of torch
    return module


def default_precision(device: torch.device) -> torch.dtype:
    """bfloat16 needs no loss scaling, and so no look at the gradients from the host."""
    if device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def _float_state(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
