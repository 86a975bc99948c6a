"""A parameter is on the device of the tensor that it wraps."""
import torch
from torch import nn

class Projection(nn.Module):
    def __init__(self, start):
        super().__init__()
        self.weight = nn.Parameter(start)

    def forward(self, x):
        return x @ self.weight

def fit(rows, device):
    x, start = rows.to(device), torch.eye(3).to(device)
    projection = Projection(start)
    return projection(x)
# --- witness ---
for device in ("cpu", "meta"):
    assert fit(torch.ones(2, 3), device).device.type == device
