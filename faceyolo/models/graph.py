"""From the rows of a model YAML to modules, with channels and strides tracked by arithmetic."""

import inspect
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from faceyolo.config.model import ModelConfig, Row
from faceyolo.errors import InputError, unknown
from faceyolo.models.blocks import BLOCKS
from faceyolo.models.blocks.base import MAX_CHANNELS
from faceyolo.models.heads import HEADS

MAX_BLOCKS = 1_000
MAX_PARAMETERS = 1_000_000_000
MAX_STRIDE = 1_024
IMAGE = -1  # the "row" before the first


class Shape(NamedTuple):
    channels: int
    stride: int


class Node(NamedTuple):
    """A built row. `source` is a row number, or a list of them if the module is called with a list."""

    module: nn.Module
    source: int | list[int]
    shape: Shape | None  # None for the head


class Rows(nn.ModuleList):
    """The rows in order. Calling it runs them all and returns the last one's result."""

    def __init__(self, nodes: list[Node]) -> None:
        super().__init__(node.module for node in nodes)
        self.sources = [node.source for node in nodes]
        self.strides = [node.shape.stride for node in nodes if node.shape]
        self.stride = math.lcm(*self.strides)
        self._last_reader = {row: index for index, source in enumerate(self.sources) for row in _listed(source)}

    def forward(self, images: Tensor) -> Any:
        kept = {IMAGE: images}
        for index, (module, source) in enumerate(zip(self, self.sources, strict=True)):
            result = module(kept[source] if isinstance(source, int) else [kept[row] for row in source])
            kept[index] = result
            kept = {row: features for row, features in kept.items() if self._last_reader.get(row, IMAGE) > index}
        return result


class _SkipInitialisation(TorchFunctionMode):
    """On the meta device `nn.init.normal_` imports torch's compiler, which takes longer than building any model."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def build_rows(config: ModelConfig) -> Rows:
    blocks = sum(_repeats(row, config) for row in config.backbone + config.head)
    if blocks > MAX_BLOCKS:
        raise InputError(f"the model has {blocks:,} blocks after repeats; the limit is {MAX_BLOCKS:,}")
    # A rehearsal without storage meets every fault and limit before any memory is spent.
    with torch.device("meta"), _SkipInitialisation():
        parameters = sum(weight.numel() for node in _nodes(config) for weight in node.module.parameters())
    if parameters > MAX_PARAMETERS:
        raise InputError(f"the model has {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}")
    return Rows(list(_nodes(config)))


def _nodes(config: ModelConfig) -> Iterator[Node]:
    rows = config.backbone + config.head
    shapes = {IMAGE: Shape(3, 1)}
    for index, row in enumerate(rows):
        try:
            if row.module not in BLOCKS and row.module not in HEADS:
                raise unknown("module", row.module, [*BLOCKS, *HEADS])
            if (row.module in HEADS) != (index == len(rows) - 1):
                raise InputError(f"the last row, and no other, must be a head: {', '.join(HEADS)}")
            sources = _sources(row, index)
            build = _head if row.module in HEADS else _block
            node = build(row, sources, [shapes[source] for source in sources], config)
        except InputError as error:
            raise InputError(f"model row {index} ({row.module}): {error}") from None
        if node.shape:
            shapes[index] = node.shape
        yield node


def _sources(row: Row, index: int) -> list[int]:
    """Absolute row numbers. Negative ones count back from this row."""
    sources = [source + index if source < 0 else source for source in _listed(row.source)]
    if not sources or not all(IMAGE <= source < index for source in sources):
        raise InputError(f"it reads from {row.source}, but can only read from rows before it, which count from 0")
    return sources


def _head(row: Row, sources: list[int], shapes: list[Shape], config: ModelConfig) -> Node:
    if row.repeats > 1:
        raise InputError("a head cannot be repeated")
    head = HEADS[row.module]
    args = _checked_arguments(head, [arg for arg in row.args if arg not in ("nc", "anchors")], supplied=3)
    channels, strides = [shape.channels for shape in shapes], [shape.stride for shape in shapes]
    return Node(head(config, channels, strides, *args.values()), sources, None)


def _block(row: Row, sources: list[int], shapes: list[Shape], config: ModelConfig) -> Node:
    kind: Callable[..., Any] = BLOCKS[row.module]
    wanted, repeats = _parameters(kind), _repeats(row, config)
    joins = "sources" in wanted
    if joins and repeats > 1:
        raise InputError("a join cannot be repeated")
    if not joins and len(sources) > 1:
        raise InputError("it takes one source; join several with Concat or Add first")
    if len({shape.stride for shape in shapes}) > 1:
        raise InputError(f"rows {sources} have strides {[shape.stride for shape in shapes]}, so they cannot be joined")

    args = _checked_arguments(kind, [config.nc if arg == "nc" else arg for arg in row.args], supplied=1)
    if "out" in args:
        args["out"] = math.ceil(args["out"] * config.width_multiple / 8) * 8
    args |= {name: value for name, value in [("activation", config.activation), ("repeats", repeats)] if name in wanted}

    chain, shape = [], shapes[0]
    for _ in range(1 if "repeats" in wanted else repeats):
        block = kind([source.channels for source in shapes] if joins else shape.channels, **args)
        stride = shape.stride * block.stride
        if stride % 1 or stride > MAX_STRIDE:
            raise InputError(f"its stride would be {stride}; it must be a whole number from 1 to {MAX_STRIDE:,}")
        if block.out_channels > MAX_CHANNELS:
            raise InputError(f"it would have {block.out_channels:,} channels; the limit is {MAX_CHANNELS:,}")
        chain.append(block)
        shape = Shape(block.out_channels, int(stride))
    return Node(chain[0] if len(chain) == 1 else nn.Sequential(*chain), sources if joins else sources[0], shape)


def _checked_arguments(kind: Callable[..., Any], args: list[Any], supplied: int) -> dict[str, Any]:
    """A row's args by name, checked against the constructor's parameters after the first `supplied`."""
    parameters = [item for item in _parameters(kind).values() if item.kind is item.POSITIONAL_OR_KEYWORD][supplied:]
    if not sum(item.default is item.empty for item in parameters) <= len(args) <= len(parameters):
        usage = ", ".join(item.name + ("" if item.default is item.empty else f"={item.default}") for item in parameters)
        raise InputError(f"it has {len(args)} args, but takes [{usage}]")
    checked = {}
    for parameter, value in zip(parameters, args, strict=False):
        try:
            checked[parameter.name] = _adapter(parameter.annotation).validate_python(None if value == "None" else value)
        except ValidationError as error:
            raise InputError(f"{parameter.name}: {error.errors()[0]['msg']}") from None
    return checked


@cache
def _parameters(kind: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(kind).parameters)


@cache
def _adapter(annotation: Any) -> TypeAdapter:
    return TypeAdapter(annotation)


def _repeats(row: Row, config: ModelConfig) -> int:
    return max(round(row.repeats * config.depth_multiple), 1) if row.repeats > 1 else 1


def _listed(source: int | list[int]) -> list[int]:
    return [source] if isinstance(source, int) else source
