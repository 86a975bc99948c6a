"""The parameter is the right side of a difference."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = 3 - nn.Parameter(torch.ones(4) + 1)  # expect: TL502

    def forward(self, x):
        return x * self.gain
# --- witness ---
assert len(list(Net().parameters())) == 1
Net()(torch.ones(2, 4))
assert (Net().gain == 1).all()
