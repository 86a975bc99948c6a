"""The loss calls the head."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.proj = nn.Linear(width, width)
        self.head = nn.Linear(width, 1)

    def forward(self, x):
        return self.proj(x)

def loss_of(net, x):
    return net.head(net(x)).sum()
# --- witness ---
net = Net(4)
loss_of(net, torch.ones(2, 4)).backward()
assert all(weight.grad is not None for weight in net.parameters())
