"""Where the tensor is made, the input may still be a list."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        weights = torch.ones(3)  # expect: TL202
        if isinstance(x, list):
            x = x[0]
        return x.contiguous() * weights
# --- witness ---
Net()([torch.ones(2, 3, device="meta")])
