import torch
from torch import nn


class Spread(nn.Module):
    def forward(self, x):
        spread, _ = torch.broadcast_tensors(x, torch.empty(3, 2))
        return spread


# --- witness ---
assert Spread()(torch.ones(2, device="meta")).device.type == "meta"
