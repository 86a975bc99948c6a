"""A trace of the model must still hold both branches."""
# rewritten: yes
# options: target_torch=(2, 0)
import torch
from torch import nn

@torch.jit.script
def fold(x):
    if x.sum() > 0:
        return x
    return -x

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)
        self.act = fold

    def forward(self, x):
        return self.act(self.mix(x))
# --- witness ---
block, x = Block(), torch.full((2, 4), 100.0)
traced = torch.jit.trace(block, x)
assert torch.allclose(traced(-x), block(-x))
