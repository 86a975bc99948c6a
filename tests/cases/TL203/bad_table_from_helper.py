"""A helper builds the table, and the module keeps it in a plain attribute."""
import torch
from torch import nn

def waves(length, width):
    angles = torch.arange(length)[:, None] / torch.logspace(0, 4, width)
    return angles.sin()

class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = waves(8, 4)  # expect: TL203

    def forward(self, x):
        return x + self.table[: x.size(0)]
# --- witness ---
assert Positions().to("meta")(torch.ones(3, 4, device="meta")).device.type == "meta"
assert not Positions().state_dict()
