"""Neither a linear layer nor GELU keeps its result."""
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)

    def forward(self, x):
        out = F.gelu(self.proj(x))
        out += x
        return F.relu(out)
# --- witness ---
Net()(torch.rand(2, 4)).sum().backward()
