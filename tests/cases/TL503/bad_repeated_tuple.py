"""A tuple repeats its entry too."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList((nn.Linear(4, 4),) * 2)  # expect: TL503

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
# --- witness ---
assert len(list(Net().parameters())) == 4
Net()(torch.ones(2, 4))
