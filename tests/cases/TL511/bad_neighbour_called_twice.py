"""The second norm is skipped."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)  # expect: TL511

    def forward(self, x):
        return self.norm1(self.norm1(x).relu())
# --- witness ---
net = Net(4)
net(torch.randn(2, 4)).sum().backward()
assert all(weight.grad is not None for weight in net.parameters())
