"""The rate is zero in evaluation."""
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        rate = 0.5
        if not self.training:
            rate = 0.0
        return F.dropout(x, rate)
# --- witness ---
net, x = Net(), torch.ones(8, 16, 4)
net.eval()
assert torch.equal(net(x), net(x))
net.train()
assert not torch.equal(net(x), net(x))
