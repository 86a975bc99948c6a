"""The lambda stands in for a layer that is switched off."""
from torch import nn

class Block(nn.Module):
    def __init__(self, width, normalise=False):
        super().__init__()
        self.norm = nn.LayerNorm(width) if normalise else lambda x: x  # expect: TL103

    def forward(self, x):
        return self.norm(x)
# --- witness ---
import pickle, torch
clone = pickle.loads(pickle.dumps(Block(2)))
assert clone(torch.ones(2)).tolist() == [1, 1] and not clone.state_dict()
