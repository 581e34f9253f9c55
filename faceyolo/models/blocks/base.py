"""What every block is, and the layers and argument types that blocks share."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Annotated

from pydantic import Field
from torch import nn

from faceyolo.errors import InputError

MAX_CHANNELS = 16_384
MAX_KERNEL = 63
MAX_STEP = 32

Channels = Annotated[int, Field(ge=1, le=MAX_CHANNELS)]
Kernel = Annotated[int, Field(ge=1, le=MAX_KERNEL)]
Padding = Annotated[int, Field(ge=0, le=MAX_KERNEL)]
Step = Annotated[int, Field(ge=1, le=MAX_STEP)]

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "silu": nn.SiLU,
    "relu": partial(nn.ReLU, inplace=True),
    "leaky": partial(nn.LeakyReLU, 0.1, inplace=True),
}


class Block(nn.Module):
    """A module that a row of a model YAML can name. The constructor's signature says how it is built.

    - It starts with `inputs`, the source's channel count, or with `sources`, a list of them, if it joins several.
    - The row's args come next, checked against the annotations. One named `out` is scaled by `width_multiple`.
    - The keywords `activation` and `repeats` are filled in if it has them. Without `repeats` the block is chained.
    """

    def __init__(self, out_channels: int, stride: int | Fraction = 1) -> None:
        super().__init__()
        self.out_channels = out_channels
        self.stride = stride


def batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


def check_padding(kernel: int, stride: int, padding: int) -> None:
    """Strides are tracked by arithmetic, which holds only if a window divides the size exactly by its stride."""
    if not kernel - stride <= 2 * padding < kernel:
        smallest = max(0, (kernel - stride + 1) // 2)
        advice = f"a padding of {smallest}" if 2 * smallest < kernel else "an odd kernel"
        raise InputError(f"kernel {kernel} with padding {padding} does not divide the size by {stride}; use {advice}")


def convolution(
    inputs: int,
    out: int,
    kernel: int = 1,
    stride: int = 1,
    padding: int | None = None,
    groups: int = 1,
    bias: bool = False,
) -> nn.Conv2d:
    padding = kernel // 2 if padding is None else padding
    check_padding(kernel, stride, padding)
    if min(inputs, out) < 1:
        raise InputError("it is so narrow that one of its layers would have no channels")
    if inputs % groups or out % groups:
        raise InputError(f"{groups} groups do not divide {inputs} input and {out} output channels")
    return nn.Conv2d(inputs, out, kernel, stride, padding, groups=groups, bias=bias)
