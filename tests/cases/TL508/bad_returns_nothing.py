"""Chained calls get None from both exits."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        return x

    def train(self, mode=True):  # expect: TL508
        super().train(mode)
        if not mode:
            return
        self.norm.eval()
# --- witness ---
net = Net()
assert net.eval() is net and net.train() is net and not net.norm.training
