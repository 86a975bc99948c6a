"""The name is wrong in its case."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, x):
        variance = x.var(0) if self.training else self.running_Var  # expect: TL510
        return x / variance
# --- witness ---
Net(4).eval()(torch.ones(2, 4))
