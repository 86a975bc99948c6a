"""A clone is no parameter, and `.data` is outside autograd."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.ones(4))
        self.table.data.mul_(2)

    def forward(self, x):
        table = self.table.clone()
        table[0] = 0
        return x * table
# --- witness ---
Net()(torch.rand(2, 4)).sum().backward()
