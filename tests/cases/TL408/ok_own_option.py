"""The class has an option of that name, and reads it."""
import torch
from torch import nn

class Scale(nn.Module):
    def __init__(self, require_grad):
        super().__init__()
        self.require_grad = require_grad
        self.weight = nn.Parameter(torch.ones(1), requires_grad=self.require_grad)
# --- witness ---
assert not Scale(False).weight.requires_grad
