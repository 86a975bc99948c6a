"""A second call would wipe the layer, so the first must move."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        self.proj = nn.Linear(4, 4)
        super().__init__()

    def forward(self, x):
        return self.proj(x)
# --- witness ---
assert len(list(Net().parameters())) == 2
Net()(torch.ones(2, 4))
