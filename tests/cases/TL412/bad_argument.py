"""The caller's tensor changes."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.position = nn.Parameter(torch.ones(4))

    def forward(self, x):
        x += self.position  # expect: TL412
        return x
# --- witness ---
Net()(torch.rand(4, requires_grad=True).sigmoid()).sum().backward()
