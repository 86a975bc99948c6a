"""The loop does the work."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        self.proj.requires_grad = False
        for each in self.proj.parameters():
            each.requires_grad = False

    def forward(self, x):
        return x
# --- witness ---
assert not any(each.requires_grad for each in Net().parameters())
