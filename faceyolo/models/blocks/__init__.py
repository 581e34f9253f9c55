"""The modules that rows of a model YAML can name. A new one is a `Block` subclass and a line in `BLOCKS`."""

from faceyolo.models.blocks.base import Block
from faceyolo.models.blocks.classic import Passthrough, ResNetBlock
from faceyolo.models.blocks.convolutions import Conv, DWConv, Focus, RepConv, StemBlock
from faceyolo.models.blocks.csp import C3, SPP, SPPF, Bottleneck, BottleneckCSP
from faceyolo.models.blocks.mobile import BlazeBlock, DoubleBlazeBlock, ShuffleV2Block
from faceyolo.models.blocks.routing import Add, Concat, MaxPool, Upsample

BLOCKS: dict[str, type[Block]] = {
    "Conv": Conv,
    "DWConv": DWConv,
    "RepConv": RepConv,
    "Focus": Focus,
    "StemBlock": StemBlock,
    "Bottleneck": Bottleneck,
    "BottleneckCSP": BottleneckCSP,
    "C3": C3,
    "SPP": SPP,
    "SPPF": SPPF,
    "ShuffleV2Block": ShuffleV2Block,
    "BlazeBlock": BlazeBlock,
    "DoubleBlazeBlock": DoubleBlazeBlock,
    "ResNetBlock": ResNetBlock,
    "Passthrough": Passthrough,
    "Concat": Concat,
    "Add": Add,
    "nn.Upsample": Upsample,
    "nn.MaxPool2d": MaxPool,
}
