import torch
from torch import nn


class Banded(nn.Module):
    def __init__(self, widths):
        super().__init__()
        self.scale = torch.sqrt(torch.sum(widths))

    def forward(self, x):
        return x * self.scale


# --- witness ---
assert Banded(torch.ones(3)).to("meta")(torch.ones(2, device="meta")).device.type == "meta"
