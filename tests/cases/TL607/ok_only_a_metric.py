"""The copy is only reported."""
import torch
import torch.nn.functional as F
from torch import nn

def accumulate(model, batches):
    losses = [F.mse_loss(model(x), x) for x in batches]
    sum(losses).backward()
    return torch.tensor(losses).mean()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
accumulate(model, [torch.ones(1)] * 2)
assert model.weight.grad is not None, "no gradient reached the model"
