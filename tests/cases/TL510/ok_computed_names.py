"""The layers are registered in a loop."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        for index in range(2):
            self.add_module(f"layer{index}", nn.Linear(width, width))

    def forward(self, x):
        return self.layer1(self.layer0(x))
# --- witness ---
Net(4).eval()(torch.ones(2, 4))
