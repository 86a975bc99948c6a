"""The layer is used twice, and stays on both times."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        drop = nn.Dropout(0.5)
        return drop(x) + drop(x)
# --- witness ---
net, x = Net(), torch.ones(8, 16, 4)
net.eval()
assert torch.equal(net(x), net(x))
net.train()
assert not torch.equal(net(x), net(x))
