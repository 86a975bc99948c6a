"""A property is a helper too."""
import torch
from torch import nn

class Net(nn.Module):
    @property
    def identity(self):
        return torch.eye(3)  # expect: TL202

    def forward(self, x):
        return x + self.identity[0]
# --- witness ---
Net().to("meta")(torch.ones(2, 3, device="meta"))
