"""A precomputed table is sliced and added in forward but does not follow the module."""
import torch
from torch import nn

class Ramp(nn.Module):
    def __init__(self, limit):
        super().__init__()
        self.ramp = torch.linspace(0, 1, limit).unsqueeze(0)

    def forward(self, x):
        return x + self.ramp[:, : x.shape[1]]
# --- witness ---
assert Ramp(16).to("meta")(torch.ones(2, 5, device="meta")).device.type == "meta"
