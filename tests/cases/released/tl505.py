"""The channel variant ignores eval() too, here with the rate passed by position."""
import torch
from torch import nn

class Spatial(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    def forward(self, x):
        return nn.functional.dropout2d(x, self.rate)
# --- witness ---
torch.manual_seed(0)
layer, x = Spatial(0.5).eval(), torch.ones(4, 16, 2, 2)
assert torch.equal(layer(x), x), "eval output is random"
assert not torch.equal(layer.train()(x), x)
