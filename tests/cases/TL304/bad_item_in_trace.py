"""The trace divides by the example's maximum for ever."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        return x / x.abs().max().item()  # expect: TL304

def capture(example):
    return torch.jit.trace(Net(), example)
# --- witness ---
other = torch.tensor([-3.0, 1.0, -2.0])
assert torch.allclose(capture(torch.ones(3))(other), Net()(other))
