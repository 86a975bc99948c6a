"""Only evaluation reads the option."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width, scale=2.0):
        super().__init__()
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        if self.training:
            return self.proj(x)
        return self.proj(x) * self.scale  # expect: TL510
# --- witness ---
Net(4).eval()(torch.ones(2, 4))
