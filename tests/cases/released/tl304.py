"""Export can't give float() a number."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        scale = float(x.abs().max())
        return x / scale

def capture(example):
    return torch.export.export(Net(), (example,)).module()
# --- witness ---
other = torch.tensor([-3.0, 1.0, -2.0])
assert torch.allclose(capture(torch.ones(3))(other), Net()(other))
