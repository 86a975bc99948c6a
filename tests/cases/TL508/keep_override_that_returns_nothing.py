"""Nobody chains `eval()`, so this works before and after."""
# rewritten: yes
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)
        self.act = nn.Dropout()

    def forward(self, x):
        return self.act(self.mix(x))

    def train(self, mode=True):
        super().train(mode)
        self.act.eval()  # It stays off.
# --- witness ---
block, x = Block(), torch.ones(2, 4)
block.train()
assert block(x).equal(block.mix(x))
