"""`forward` runs every child."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.proj = nn.Linear(width, width)
        self.head = nn.Linear(width, 1)

    def forward(self, x):
        for layer in self.children():
            x = layer(x)
        return x
# --- witness ---
net = Net(4)
net(torch.randn(2, 4)).sum().backward()
assert all(weight.grad is not None for weight in net.parameters())
