"""These calls return the parameter itself."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(4)).float().cpu().requires_grad_(True)

    def forward(self, x):
        return x * self.gain
# --- witness ---
assert len(list(Net().parameters())) == 1
Net()(torch.ones(2, 4))
