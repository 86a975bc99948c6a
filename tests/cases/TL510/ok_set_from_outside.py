"""The builder attaches the head."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        return self.head(self.proj(x))

def build(width):
    net = Net(width)
    net.head = nn.Tanh()
    return net
# --- witness ---
build(4)(torch.ones(2, 4))
