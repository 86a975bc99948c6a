"""A module that `forward` builds belongs to no model, so `model.to(...)` doesn't reach its buffer."""
import torch
from torch import nn


class Window(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("taper", torch.hann_window(width))

    def forward(self, x):
        return x * self.taper


class Tapered(nn.Module):
    def forward(self, x):
        window = Window(x.size(1))  # expect: TL205
        return window(x)


# --- witness ---
for device in ("cpu", "meta"):
    assert Tapered().to(device)(torch.ones(2, 3, device=device)).device.type == device
