"""DETR's transformer. Unlike `nn.Transformer`, it adds positions to the queries and keys of every attention."""

import math

import torch
from torch import Tensor, nn

TEMPERATURE = 10_000


def sine_positions(places: Tensor, width: int) -> Tensor:
    """[N, 2] x and y from 0 to 1, as [N, width]: sines and cosines of y, then of x, at falling frequencies."""
    count = width // 4
    frequencies = 2 * math.pi / TEMPERATURE ** (torch.arange(count, device=places.device) / count)
    angles = places.flip(-1)[..., None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class Residual(nn.Module):
    """Adds an update to the tokens, then normalises."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.norm = nn.Dropout(dropout), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, update: Tensor) -> Tensor:
        return self.norm(tokens + self.dropout(update))


class Attention(nn.Module):
    """Tokens read from a source. Positions steer where they look, but are no part of what they read."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.read = nn.MultiheadAttention(width, heads, dropout, batch_first=True)
        self.add = Residual(width, dropout)

    def forward(self, tokens: Tensor, positions: Tensor, source: Tensor, source_positions: Tensor) -> Tensor:
        return self.add(tokens, self.read(tokens + positions, source + source_positions, source, need_weights=False)[0])


class Layer(nn.Module):
    """Self-attention, then in the decoder attention to the encoded picture, then a feed-forward network."""

    def __init__(self, width: int, heads: int, hidden: int, dropout: float, decodes: bool) -> None:
        super().__init__()
        self.to_self = Attention(width, heads, dropout)
        self.to_picture = Attention(width, heads, dropout) if decodes else None
        self.feed = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, width))
        self.add = Residual(width, dropout)
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.xavier_uniform_(weight)

    def forward(self, tokens: Tensor, positions: Tensor, *picture_and_positions: Tensor) -> Tensor:
        tokens = self.to_self(tokens, positions, tokens, positions)
        if self.to_picture:
            tokens = self.to_picture(tokens, positions, *picture_and_positions)
        return self.add(tokens, self.feed(tokens))
