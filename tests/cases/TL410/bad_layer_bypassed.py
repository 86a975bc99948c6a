"""The next layer reads the input, so the first is bypassed."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        self.head = nn.Linear(4, 4)

    def forward(self, x):
        out = self.proj(x)  # expect: TL410
        out = self.head(x)
        return out
# --- witness ---
net = Net()
net(torch.rand(2, 4)).sum().backward()
assert net.proj.weight.grad is not None
