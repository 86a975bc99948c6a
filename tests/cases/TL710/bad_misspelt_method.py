import torch
from torch import nn

class Lift(nn.Module):
    def forward(self, x):
        return x.unsqeeze(0)  # expect: TL710
# --- witness ---
assert Lift()(torch.ones(2)).shape == (1, 2)
