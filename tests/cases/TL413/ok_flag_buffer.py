"""A buffer of one element serves as a flag."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("is_ready", torch.tensor(False))

    def forward(self, x):
        if not self.is_ready:
            self.is_ready.fill_(True)
        return x
# --- witness ---
Net()(torch.ones(2))
