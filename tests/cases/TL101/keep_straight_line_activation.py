"""The body is plain torch, so it computes the same unscripted."""
# rewritten: yes
import torch
from torch import nn

@torch.jit.script
def swish(x):
    return x * torch.sigmoid(x)

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)
        self.act = swish

    def forward(self, x):
        return self.act(self.mix(x))
# --- witness ---
block, x = Block(), torch.ones(2, 4)
assert torch.allclose(block(x), nn.functional.silu(block.mix(x)))
