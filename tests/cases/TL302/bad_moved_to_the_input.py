"""The trace moves the tensor to the device that it saw."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        return x + torch.ones(3).to(x.device)  # expect: TL302

def capture(example):
    return torch.jit.trace(Net(), example)
# --- witness ---
assert capture(torch.ones(3))(torch.ones(3, device="meta")).is_meta
