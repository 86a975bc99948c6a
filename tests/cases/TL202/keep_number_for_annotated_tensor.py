"""Multiplying by ones is how a number becomes a batch. The same file passes a number."""
# rewritten: yes
import torch
from torch import nn

class Drift(nn.Module):
    def forward(self, x: torch.Tensor, time: torch.Tensor):
        time = time * torch.ones(x.size(0))
        return x * time

def integrate(x):
    model = Drift()
    for time in (1.0, 0.5):
        x = model(x, time)
    return x
# --- witness ---
assert integrate(torch.ones(2)).tolist() == [0.5, 0.5]
