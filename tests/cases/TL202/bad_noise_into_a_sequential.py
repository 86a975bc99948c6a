"""A generator has no input to take the device from."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(3, 3))

    def forward(self, count):
        return self.body(torch.randn(count, 3))  # expect: TL202
# --- witness ---
Net().to("meta")(2)
