import torch
from torch import nn


class Head(nn.Module):
    def is_empty(self, rows):
        if torch.any(rows > 0):
            return False
        return True

    def forward(self, x, rows=None):
        if rows is not None and not self.is_empty(rows * x):
            x = x * rows
        return x + 1


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = Head()

    def forward(self, x):
        return self.head(x, None)


traced = torch.jit.trace(Net(), torch.ones(2))

# --- witness ---
assert torch.equal(traced(-torch.ones(2)), Net()(-torch.ones(2)))
