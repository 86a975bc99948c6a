"""The default was copied into the call."""
import torch
from torch import nn

class Scores(nn.Softmax):
    def __init__(self, dim=-1):  # expect: TL513
        super().__init__(dim=-1)
# --- witness ---
assert Scores(dim=0)(torch.ones(2, 4))[0, 0] == 0.5
