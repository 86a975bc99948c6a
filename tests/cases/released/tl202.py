"""Positions are made on the default device and added to the input."""
import torch
from torch import nn

class AddPositions(nn.Module):
    def forward(self, x):
        positions = torch.arange(x.size(1))
        return x + positions.unsqueeze(0)
# --- witness ---
for device in ("cpu", "meta"):
    out = AddPositions().to(device)(torch.ones(2, 3, device=device))
    assert out.device.type == device
