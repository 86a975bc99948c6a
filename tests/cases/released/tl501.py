"""Parameters appended to a plain list never reach the optimizer."""
import torch
from torch import nn

class Gates(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.gains = []
        for _ in range(count):
            self.gains.append(nn.Parameter(torch.ones(4)))

    def forward(self, x):
        for gain in self.gains:
            x = x * gain
        return x
# --- witness ---
assert sum(p.numel() for p in Gates(3).parameters()) == 12, "gates are invisible"
