"""The first layer never gets a gradient."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(1, 1), nn.Linear(1, 1)

    def forward(self, x):
        hidden = torch.tensor(self.first(x))
        return self.second(hidden)
# --- witness ---
net = Net()
net(torch.ones(1)).backward()
assert net.first.weight.grad is not None, "the graph is cut"
