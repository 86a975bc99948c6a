"""Scalars and indices on the CPU mix with any device."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        return x[torch.arange(2, device=x.device)] * x.new_tensor(2.0)

def capture(example):
    return torch.jit.trace(Net(), example)
# --- witness ---
assert capture(torch.ones(3))(torch.ones(3, device="meta")).is_meta
