"""`nn.Identity()` computes the same, and adds no key to checkpoints."""
# rewritten: yes
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)
        self.act = lambda x: x

    def forward(self, x):
        return self.act(self.mix(x))
# --- witness ---
block, x = Block(), torch.ones(2, 4)
assert block(x).equal(block.mix(x)) and list(block.state_dict()) == ["mix.weight", "mix.bias"]
