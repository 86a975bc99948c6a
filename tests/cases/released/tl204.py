"""The new tensor takes float16 from the scores."""
import torch
from torch import nn

class Pool(nn.Module):
    def forward(self, scores, padding):
        floor = torch.full_like(scores, -2**32 + 1)
        return torch.where(padding, floor, scores).softmax(-1)
# --- witness ---
weights = Pool()(torch.ones(2).half(), torch.tensor([False, True]))
assert weights.tolist() == [1.0, 0.0]
