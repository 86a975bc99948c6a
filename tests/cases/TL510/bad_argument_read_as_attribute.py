"""The constructor has the value in a variable."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width, depth=2):
        super().__init__()
        self.blocks = nn.ModuleList()
        for _ in range(self.depth):  # expect: TL510
            self.blocks.append(nn.Linear(width, width))

    def forward(self, x):
        return self.blocks[1](x)
# --- witness ---
Net(4).eval()(torch.ones(2, 4))
