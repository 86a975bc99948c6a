"""The override of train keeps the rate in step with the mode."""
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rate = 0.5

    def forward(self, x):
        return F.scaled_dot_product_attention(x, x, x, dropout_p=self.rate)

    def train(self, mode=True):
        self.rate = 0.5 if mode else 0.0
        return super().train(mode)
# --- witness ---
net, x = Net(), torch.ones(8, 16, 4)
net.eval()
assert torch.equal(net(x), net(x))
net.train()
assert not torch.equal(net(x), net(x))
