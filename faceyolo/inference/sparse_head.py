"""FaceHead for the fast layout: scores everywhere, but boxes, landmarks and priors only where a score passes."""

import torch
from torch import Tensor, nn

from faceyolo.models.heads import base
from faceyolo.models.heads.face import FaceHead, OffsetCoder
from faceyolo.structures import Priors


class SparseFaceHead(nn.Module):
    """Gives what `decode_above` makes of a FaceHead's predictions, in the same order."""

    def __init__(self, head: FaceHead) -> None:
        super().__init__()
        self.widths = head.widths
        self.levels = nn.ModuleList(_Level(head, index) for index in range(len(head.m)))

    def forward(self, features: list[Tensor], conf: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        found = [level(maps, conf) for level, maps in zip(self.levels, features, strict=True)]
        codes, places = (torch.cat(parts) for parts in zip(*found, strict=True))
        boxes, landmarks, classes = codes.split(self.widths, 1)
        priors, coder = Priors(*places.split([2, 1, 2], 1)), OffsetCoder()
        scores, labels = classes.sigmoid().max(1)
        return coder.boxes(boxes, priors), scores, coder.landmarks(base.as_points(landmarks), priors), labels


class _Level(nn.Module):
    """A 1 × 1 convolution as products with channels last, which is how int8 maps already lie in memory."""

    def __init__(self, head: FaceHead, index: int) -> None:
        super().__init__()
        layer, stride, size = head.m[index], head.strides[index], head.base_sizes[index, 0].tolist()
        assert isinstance(layer, nn.Conv2d) and layer.bias is not None
        self.split, self.width, self.classes = head.splits[index], sum(head.widths), head.widths[-1]
        self.weight, self.bias = layer.weight.flatten(1).T.contiguous(), layer.bias.data
        is_class = torch.arange(layer.out_channels) % self.width >= self.width - self.classes
        self.class_weight, self.class_bias = self.weight[:, is_class], self.bias[is_class]
        # A prior's x, y, stride, width and height are linear in its row, [subrow,] column [and subcolumn].
        steps = [self.split * stride, stride] if self.split > 1 else [stride]
        self.first_prior = torch.tensor([stride / 2, stride / 2, stride, *size])
        self.prior_steps = torch.stack([step * torch.eye(5)[axis] for axis in (1, 0) for step in steps])

    def forward(self, features: Tensor, conf: Tensor) -> tuple[Tensor, Tensor]:
        """The codes and the priors of the positions that pass `conf`."""
        cells, columns, split = features.permute(0, 2, 3, 1).flatten(0, 2), features.shape[3], self.split
        scores = torch.addmm(self.class_bias, cells, self.class_weight).sigmoid()
        if self.classes > 1:
            scores = scores.reshape(-1, self.classes).amax(1)
        if split > 1:
            places = (scores.reshape(-1, columns, split, split).transpose(1, 2) > conf).nonzero()
        else:
            places = (scores.reshape(-1, columns) > conf).nonzero()
        chosen = cells.index_select(0, places[:, 0] * columns + places[:, 2 if split > 1 else 1])
        codes = torch.addmm(self.bias, chosen, self.weight)
        if split > 1:  # of each cell's positions, keep the one that passed
            own = (torch.arange(places.shape[0]) * split + places[:, 1]) * split + places[:, 3]
            codes = codes.reshape(-1, self.width).index_select(0, own)
        return codes, torch.addmm(self.first_prior, places.float(), self.prior_steps)
