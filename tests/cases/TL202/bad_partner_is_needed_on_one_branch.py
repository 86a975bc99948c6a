"""Reading the partner's device early would break the other branch."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x, other, mix):
        weights = torch.ones(3)  # expect: TL202
        if mix:
            return other.contiguous() * weights
        return x
# --- witness ---
x = torch.ones(2, 3, device="meta")
Net()(x, x, True)
Net()(x, None, False)
