"""The layer was renamed."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.pool = nn.AdaptiveAvgPool1d(width)

    def forward(self, x):
        return self.avg_pool(x)  # expect: TL510
# --- witness ---
Net(4).eval()(torch.ones(2, 4))
