"""The base leaves one layer to its subclasses."""
import torch
from torch import nn

class Base(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        return self.head(self.proj(x))

class Net(Base):
    def __init__(self, width):
        super().__init__(width)
        self.head = nn.Tanh()
# --- witness ---
Net(4).eval()(torch.ones(2, 4))
