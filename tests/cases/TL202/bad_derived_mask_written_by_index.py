"""The mask follows the CPU tensor. Moving only that where it meets `x` leaves the mask to be indexed from the device."""
import torch
from torch import nn

class Strongest(nn.Module):
    def forward(self, x: torch.Tensor):
        basis = torch.eye(x.size(1))  # expect: TL202
        scores = x @ basis
        rows = torch.arange(x.size(1))
        mask = torch.zeros_like(basis)
        mask[rows, scores.argmax(0)] = 1
        assert mask.device == scores.device  # `meta` lets such a store pass.
        return x @ (basis * mask)
# --- witness ---
for device in ("cpu", "meta"):
    x = torch.ones(3, 3, device=device)
    assert Strongest().to(device)(x).device.type == device
