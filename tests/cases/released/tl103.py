"""The copy's lambda still holds the original."""
from torch import nn

class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(1, 1, bias=False)
        self.score = lambda x: self.proj(x).relu()

    def forward(self, x):
        return self.score(x)
# --- witness ---
import copy, torch
model = Head()
nn.init.constant_(model.proj.weight, 1.0)
target = copy.deepcopy(model)
nn.init.constant_(model.proj.weight, 5.0)
assert target(torch.ones(1)) == 1, "the copy ran the original's weights"
