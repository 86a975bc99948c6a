"""A size is no value."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        return x * 2 if x.size(0) > 1 else x

def capture(example):
    return torch.jit.trace(Net(), example)
# --- witness ---
other = torch.tensor([-3.0, 1.0, -2.0])
assert torch.allclose(capture(torch.ones(3))(other), Net()(other))
