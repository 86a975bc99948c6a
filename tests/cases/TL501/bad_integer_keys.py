"""A ModuleDict refuses these keys, so the repair is by hand."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = {n: nn.Linear(4, n) for n in (1, 2)}  # expect: TL501

    def forward(self, x):
        return [head(x) for head in self.heads.values()]
# --- witness ---
assert len(list(Net().parameters())) == 4
Net()(torch.ones(2, 4))
