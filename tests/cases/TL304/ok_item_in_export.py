"""Export follows .item() as a symbol."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        return x / x.abs().max().item()

def capture(example):
    return torch.export.export(Net(), (example,)).module()
# --- witness ---
other = torch.tensor([-3.0, 1.0, -2.0])
assert torch.allclose(capture(torch.ones(3))(other), Net()(other))
