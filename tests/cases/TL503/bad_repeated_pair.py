"""Both entries are repeated, and must keep their order."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*[nn.Linear(4, 4), nn.ReLU()] * 3)  # expect: TL503

    def forward(self, x):
        return self.layers(x)
# --- witness ---
assert len(list(Net().parameters())) == 6
Net()(torch.ones(2, 4))
assert isinstance(Net().layers[1], nn.ReLU)
