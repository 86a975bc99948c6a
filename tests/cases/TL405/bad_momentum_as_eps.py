"""The second argument of a batch norm is eps."""
import torch
from torch import nn

def norm(width):
    return nn.BatchNorm1d(width, 0.8)  # expect: TL405
# --- witness ---
torch.manual_seed(0)
assert abs(norm(4)(torch.randn(512, 4)).std().item() - 1) < 0.05
