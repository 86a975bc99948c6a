"""The tensor is filled first."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        values = torch.empty(1, width)
        values.uniform_()
        self.token = nn.Parameter(values)

    def forward(self, x):
        return x + self.token
# --- witness ---
# In this mode torch fills uninitialised memory with NaN.
torch.use_deterministic_algorithms(True)
assert Net(4)(torch.ones(2, 4)).isfinite().all()
