"""The fill value does not fit in float16."""
import torch
from torch import nn

class Pool(nn.Module):
    def forward(self, scores, padding):
        return scores.masked_fill(padding, -1e9).softmax(-1)  # expect: TL204
# --- witness ---
weights = Pool()(torch.ones(2).half(), torch.tensor([False, True]))
assert weights.tolist() == [1.0, 0.0]
