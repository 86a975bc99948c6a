"""A prior is written into a view of a bias."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        rows = self.proj.bias.view(2, 2)
        rows[:, 0] = -3.0  # expect: TL411

    def forward(self, x):
        return self.proj(x)
# --- witness ---
assert Net().proj.bias[2] == -3
Net()(torch.rand(2, 4)).sum().backward()
