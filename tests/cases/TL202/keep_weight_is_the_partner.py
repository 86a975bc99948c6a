"""The new tensor meets a parameter, which a parametrization computes anew at each read."""
# rewritten: yes
import torch
import torch.nn.functional as F
from torch import nn

class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 4))

    def forward(self, x):
        lower = self.weight * torch.ones(4, 4).tril()
        return F.linear(x, lower)
# --- witness ---
assert Masked()(torch.ones(2, 4)).shape == (2, 4)
