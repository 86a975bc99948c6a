"""Both stacks get the first depth."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, pre_layers, post_layers):  # expect: TL513
        super().__init__()
        self.pre = nn.Sequential(*(nn.Tanh() for _ in range(pre_layers)))
        self.post = nn.Sequential(*(nn.ReLU() for _ in range(pre_layers)))

    def forward(self, x):
        return self.post(self.pre(x))
# --- witness ---
assert len(Net(1, 3).post) == 3
