"""A tuple hides layers as a list does."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Linear(4, 4), nn.Linear(4, 4)  # expect: TL501

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
# --- witness ---
assert len(list(Net().parameters())) == 4
Net()(torch.ones(2, 4))
