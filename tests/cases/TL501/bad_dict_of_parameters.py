"""Parameters stored under names never reach the optimizer."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gains = {}  # expect: TL501
        for name in ("left", "right"):
            self.gains[name] = nn.Parameter(torch.ones(4))

    def forward(self, x):
        return x * self.gains["left"]
# --- witness ---
assert len(list(Net().parameters())) == 2
Net()(torch.ones(2, 4))
