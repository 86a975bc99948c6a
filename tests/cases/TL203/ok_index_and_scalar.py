"""Indices and tensors of no dimensions may stay on the CPU."""
import torch
from torch import nn

class Pick(nn.Module):
    def __init__(self):
        super().__init__()
        self.order = torch.tensor([2, 0])
        self.scale = torch.tensor(2.0)

    def forward(self, x):
        return x[self.order] * self.scale
# --- witness ---
assert Pick().to("meta")(torch.ones(3, device="meta")).device.type == "meta"
