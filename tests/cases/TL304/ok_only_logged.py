"""The number never reaches the output."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        print("peak", x.max().item())
        return x * 2

def capture(example):
    return torch.jit.trace(Net(), example)
# --- witness ---
other = torch.tensor([-3.0, 1.0, -2.0])
assert torch.allclose(capture(torch.ones(3))(other), Net()(other))
