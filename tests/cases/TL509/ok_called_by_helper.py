"""A helper runs the base initialiser."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        self.start()
        self.proj = nn.Linear(4, 4)

    def forward(self, x):
        return self.proj(x)

    def start(self):
        super().__init__()
# --- witness ---
assert len(list(Net().parameters())) == 2
Net()(torch.ones(2, 4))
