"""ReLU takes inplace first, and LeakyReLU second."""
import torch
from torch import nn

def activations():
    return nn.ReLU(True), nn.LeakyReLU(0.5, True)
# --- witness ---
assert [each(torch.tensor(-2.0)).item() for each in activations()] == [0, -1]
