"""The weights are taken before the mask is applied."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, scores, padding):
        weights = scores.softmax(-1)
        scores = scores.masked_fill(padding, -1e9)  # expect: TL410
        return weights
# --- witness ---
assert Net()(torch.zeros(2), torch.tensor([True, False]))[0] == 0
