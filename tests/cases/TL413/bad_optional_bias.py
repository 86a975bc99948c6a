"""The test asks for the values of the bias."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, bias=True):
        super().__init__()
        if bias:
            self.bias = nn.Parameter(torch.ones(4))
        else:
            self.register_parameter("bias", None)

    def forward(self, x):
        if self.bias:  # expect: TL413
            x = x + self.bias
        return x
# --- witness ---
assert Net()(torch.zeros(4)).sum() == 4
assert Net(False)(torch.zeros(4)).sum() == 0
