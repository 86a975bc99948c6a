"""The module is only ever used through its methods."""
# rewritten: yes
import torch
from torch import nn

class Scale(nn.Module):
    def __init__(self):
        self.factor = 2

    def forward(self, x):
        return x * self.factor
# --- witness ---
assert Scale().forward(torch.ones(1)) == 2
