"""The adapter is optional."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        if hasattr(self, "adapter"):
            x = self.adapter(x) * self.adapter_scale
        return self.proj(x)
# --- witness ---
Net(4).eval()(torch.ones(2, 4))
