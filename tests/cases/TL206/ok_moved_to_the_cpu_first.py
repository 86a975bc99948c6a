"""The tensor leaves the device and the graph before NumPy sees it."""
import numpy as np
import torch
from torch import nn

class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(3, 3)

    def forward(self, x):
        scores = self.score(x).detach().cpu()
        return torch.as_tensor(np.argsort(scores.numpy()), device=x.device)
# --- witness ---
assert Ranker()(torch.ones(2, 3)).shape == (2, 3)
