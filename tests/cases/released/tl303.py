"""Export has no value to decide the branch with."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x * 2
        return x - 1

def capture(example):
    return torch.export.export(Net(), (example,)).module()
# --- witness ---
other = torch.tensor([-3.0, 1.0, -2.0])
assert torch.allclose(capture(torch.ones(3))(other), Net()(other))
