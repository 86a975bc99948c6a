"""The flag is set on a temporary tensor."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(4))
        self.gain.detach().requires_grad = False  # expect: TL507

    def forward(self, x):
        return x
# --- witness ---
assert not any(each.requires_grad for each in Net().parameters())
