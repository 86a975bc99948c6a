"""A scripted activation: no model that holds it can be pickled or copied."""

import torch
from torch import nn


@torch.jit.script
def swish(x):
    return x * torch.sigmoid(x)


ACTIVATIONS = {"relu": torch.relu, "swish": swish}


class FeedForward(nn.Module):
    def __init__(self, width, activation="swish"):
        super().__init__()
        self.proj = nn.Linear(width, width)
        self.activation = ACTIVATIONS[activation]

    def forward(self, x):
        return self.activation(self.proj(x))
