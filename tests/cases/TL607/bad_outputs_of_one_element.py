"""The constructor reads each output as a number, so the result is flat."""
import torch
from torch import nn

class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(2, 1), nn.Linear(2, 1)

    def forward(self, x):
        return torch.tensor([self.left(x), self.right(x)], dtype=torch.float64)  # expect: TL607
# --- witness ---
scores = Heads()(torch.ones(2))
assert scores.shape == (2,) and scores.dtype == torch.float64
assert scores.requires_grad, "the graph is cut"
