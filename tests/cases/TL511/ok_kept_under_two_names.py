"""The named layer is a part of the stack too."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        proj = nn.Linear(width, width)
        self.proj = proj
        self.stack = nn.Sequential(proj, nn.Tanh())

    def forward(self, x):
        return self.stack(x)
# --- witness ---
net = Net(4)
net(torch.randn(2, 4)).sum().backward()
assert all(weight.grad is not None for weight in net.parameters())
