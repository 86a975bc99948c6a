"""The override keeps the contract."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        return x

    def train(self, mode=True):
        super().train(mode)
        if not mode:
            return self
        self.norm.eval()
        return self
# --- witness ---
net = Net()
assert net.eval() is net and net.train() is net and not net.norm.training
