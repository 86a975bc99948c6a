"""Tensors made inside forward: the model runs on one device only."""

import torch
from torch import nn


class Embeddings(nn.Module):
    def __init__(self, words, length, width):
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.positions = nn.Embedding(length, width)

    def forward(self, ids):
        positions = torch.arange(ids.size(1))
        return self.words(ids) + self.positions(positions)


class CausalMask(nn.Module):
    def forward(self, scores):
        future = torch.ones(scores.size(-2), scores.size(-1), device="cuda").triu(1)
        return scores.masked_fill(future.bool(), float("-inf"))
