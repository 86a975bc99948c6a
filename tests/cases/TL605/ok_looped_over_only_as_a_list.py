import torch
from torch import nn


class Gentle(torch.optim.SGD):
    def __init__(self, params):
        if isinstance(params, (list, tuple)):
            for group in params:
                group.setdefault("lr", 0.01)
        super().__init__(params, lr=0.1)


model = nn.Linear(2, 2)
optimizer = Gentle(model.parameters())

# --- witness ---
assert len(optimizer.param_groups[0]["params"]) == 2
