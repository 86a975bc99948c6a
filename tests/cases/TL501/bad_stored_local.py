"""The list is filled first and stored afterwards."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        layers = []
        for _ in range(2):
            layers += [nn.Linear(4, 4), nn.ReLU()]
        self.layers = layers  # expect: TL501

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
# --- witness ---
assert len(list(Net().parameters())) == 4
Net()(torch.ones(2, 4))
