"""The scores are widened before they are masked."""
import torch
from torch import nn

class Pool(nn.Module):
    def forward(self, scores, padding):
        wide = scores.float()
        return wide.masked_fill(padding, -1e9).softmax(-1)
# --- witness ---
weights = Pool()(torch.ones(2).half(), torch.tensor([False, True]))
assert weights.tolist() == [1.0, 0.0]
