"""The override takes no mode, so eval() and any parent's train() crash."""
from torch import nn

class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.cache = {}

    def train(self):
        self.cache.clear()
        return super().train()

    def forward(self, x):
        return x
# --- witness ---
parent = nn.Sequential(Cached()).eval()
assert not parent[0].training
