"""The constructor resets it."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.token = nn.Parameter(torch.empty(1, width))
        self.reset_parameters()

    def forward(self, x):
        return x + self.token

    def reset_parameters(self):
        nn.init.normal_(self.token)
# --- witness ---
# In this mode torch fills uninitialised memory with NaN.
torch.use_deterministic_algorithms(True)
assert Net(4)(torch.ones(2, 4)).isfinite().all()
