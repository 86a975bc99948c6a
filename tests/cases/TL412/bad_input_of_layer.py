"""A linear layer keeps its input."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        self.mix = nn.Linear(4, 4)

    def forward(self, x):
        hidden = self.proj(x)
        hidden += self.mix(hidden)  # expect: TL412
        return hidden
# --- witness ---
Net()(torch.rand(2, 4)).sum().backward()
