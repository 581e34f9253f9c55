"""Muon (Jordan et al., 2024): momentum, with each weight matrix's update made nearly orthogonal.

`torch.optim.Muon` takes no convolution weights and iterates in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
ADAMW_UPDATE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of AdamW's, so that the two share a rate and a decay."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, momentum: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "beta": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._update(weights, group["lr"], group["beta"], group["weight_decay"])

    def _update(self, weights: list[Any], rate: float, beta: float, decay: float) -> None:
        gradients = torch.stack([_as_matrix(weight.grad) for weight in weights])
        state = self.state[weights[0]]  # weights of one shape keep their momentum in one tensor
        if not state:
            state["momentum"] = torch.zeros_like(gradients)
        momentum = state["momentum"].lerp_(gradients, 1 - beta)
        updates = orthogonalise(gradients.lerp_(momentum, beta))
        outputs, inputs, height, width = weights[0].shape
        steps = updates.view(-1, outputs, height, width, inputs).permute(0, 1, 4, 2, 3).unbind()
        torch._foreach_mul_(weights, 1 - rate * decay)
        torch._foreach_add_(weights, steps, alpha=-rate * ADAMW_UPDATE_RMS * max(updates.shape[1:]) ** 0.5)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of [N, rows, columns] near 1. Iterating on the Gram matrix is the cheaper way."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT.contiguous()
    a, b, c = NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    gram, product = matrices @ matrices.mT, None
    for iteration in range(ITERATIONS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor if product is None else factor @ product
        if iteration < ITERATIONS - 1:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ matrices


def _as_matrix(weight: Tensor) -> Tensor:
    return weight.permute(0, 2, 3, 1).flatten(1)  # a view, in channels-last layout
