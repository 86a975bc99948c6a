"""The rate is the fifth argument, and comes through a local."""
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        rate = 0.5
        return F.scaled_dot_product_attention(x, x, x, None, rate)  # expect: TL506
# --- witness ---
net, x = Net(), torch.ones(8, 16, 4)
net.eval()
assert torch.equal(net(x), net(x))
net.train()
assert not torch.equal(net(x), net(x))
