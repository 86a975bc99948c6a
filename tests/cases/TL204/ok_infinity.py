"""Every floating dtype holds infinity."""
import torch
from torch import nn

class Pool(nn.Module):
    def forward(self, scores, padding):
        return scores.masked_fill(padding, float("-inf")).softmax(-1)
# --- witness ---
weights = Pool()(torch.ones(2).half(), torch.tensor([False, True]))
assert weights.tolist() == [1.0, 0.0]
