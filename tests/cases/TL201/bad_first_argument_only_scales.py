"""The first thing that the tensor meets is a number."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, alpha, x):
        shift = alpha * torch.ones(3, device=torch.device(type="cuda", index=1))  # expect: TL201
        return x.contiguous() + shift
# --- witness ---
Net()(0.5, torch.ones(3, device="meta"))
