"""The second argument of dropout is the rate, and True drops everything."""
import torch
import torch.nn.functional as F
from torch import nn

class Noise(nn.Module):
    def forward(self, x):
        return F.dropout(x, self.training)  # expect: TL405
# --- witness ---
torch.manual_seed(0)
assert Noise()(torch.ones(64)).any()
