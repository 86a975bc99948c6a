"""The new layer gets fixed weights before it is called."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        total = nn.Linear(4, 1, bias=False)
        total.weight.data = torch.ones(1, 4)
        return total(x)
# --- witness ---
net, x = Net(), torch.ones(8, 16, 4)
net.eval()
assert torch.equal(net(x), net(x))
