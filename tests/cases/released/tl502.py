"""The expanded view needs memory of its own before it can be trained."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1, 4)).expand(2, 4)

    def forward(self, x):
        return x * self.gain
# --- witness ---
net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
net(torch.ones(2, 4)).sum().backward()
optimizer.step()
assert (net.gain < 1).all()
