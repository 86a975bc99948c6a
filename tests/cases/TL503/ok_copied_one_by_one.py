"""Each entry is copied, which unties them."""
import copy
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(copy.deepcopy(layer) for layer in [nn.Linear(4, 4)] * 3)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
# --- witness ---
assert len(list(Net().parameters())) == 6
Net()(torch.ones(2, 4))
