"""The caller's tensor changes."""
import torch
from torch import nn

class Position(nn.Module):
    def __init__(self):
        super().__init__()
        self.position = nn.Parameter(torch.ones(4))

    def forward(self, x):
        x += self.position  # expect: TL412
        return x

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.position = Position()

    def forward(self, x):
        return self.position(x.sigmoid())
# --- witness ---
Net()(torch.rand(4, requires_grad=True)).sum().backward()
