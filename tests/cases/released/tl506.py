"""Fused attention drops weights whenever dropout_p is positive, even after eval()."""
import torch
import torch.nn.functional as F
from torch import nn

class Attend(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=self.rate)
# --- witness ---
torch.manual_seed(0)
layer, x = Attend(0.5).eval(), torch.randn(2, 2, 8, 4)
assert torch.equal(layer(x, x, x), layer(x, x, x)), "eval output is random"
assert not torch.equal(layer.train()(x, x, x), layer(x, x, x))
